import numpy as np
import pytest
from PIL import Image

from mmcanon.files import image_fault


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "webp", "tif"])
def test_a_cut_off_file_is_told_from_a_sound_one(tmp_path, suffix):
    path = tmp_path / f"image.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)).save(path)
    content = path.read_bytes()
    assert image_fault(path) is None
    path.write_bytes(content + b"what some cameras append")
    assert image_fault(path) is None
    path.write_bytes(content[: len(content) // 2])
    assert image_fault(path)


def test_missing_and_empty_files(tmp_path):
    assert image_fault(tmp_path / "gone.jpg") == "is missing"
    (tmp_path / "empty.jpg").touch()
    assert image_fault(tmp_path / "empty.jpg") == "is not an image"
