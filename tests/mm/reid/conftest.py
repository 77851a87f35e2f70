import numpy as np
import pytest
from PIL import Image


def _save(path, identity, random, mode="RGB"):
    """Noise over four coloured bands that belong to the identity."""
    bands = np.random.default_rng(identity + 1).integers(40, 216, (4, 1, 3)).repeat(8, axis=0)
    pixels = (bands + random.integers(-40, 40, (32, 16, 3))).astype(np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).convert(mode).save(path, "JPEG")


@pytest.fixture(scope="session")
def market(tmp_path_factory):
    """17 images of 5 identities to train on, one of them seen once; 3 queries; and a gallery of 11."""
    root, random = tmp_path_factory.mktemp("market"), np.random.default_rng(0)
    cameras = {
        "bounding_box_train": {**dict.fromkeys((2, 7, 10, 11), (1, 2, 3, 4)), 12: (1,), -1: (1,), 0: (1,)},
        "query": dict.fromkeys((1, 3, 4), (1,)),
        "bounding_box_test": {**dict.fromkeys((1, 3, 4), (1, 2, 3)), -1: (2,), 0: (2,)},
    }
    for folder, identities in cameras.items():
        for identity, seen_by in identities.items():
            for camera in seen_by:
                name = f"{identity:0{2 if identity < 0 else 4}d}_c{camera}s1_000151_00.jpg{'.jpg' * (camera == 2)}"
                _save(root / folder / name, identity, random, "L" if camera == 3 else "RGB")
        for stray in ("Thumbs.db", ".DS_Store", "._0002_c1s1_000151_00.jpg"):
            (root / folder / stray).write_bytes(b"stray")
    _save(root / "query/folder.jpg", 0, random)
    return root


@pytest.fixture(scope="session")
def sportradar(tmp_path_factory):
    """Identities 0 to 2 with 11, 3 and 1 frames to train on; and a query and 3 gallery frames of each."""
    root, random = tmp_path_factory.mktemp("sportradar"), np.random.default_rng(0)
    for identity, count in enumerate((11, 3, 1)):
        frames = {"reid_training": range(count), "reid_test/query": [0], "reid_test/gallery": [1, 2, 3]}
        for folder, numbers in frames.items():
            for frame in numbers:
                _save(root / folder / f"{identity}_5_{frame}.jpeg", identity, random, "L" if frame == 2 else "RGB")
    (root / "reid_training/.directory").write_bytes(b"stray")
    return root
