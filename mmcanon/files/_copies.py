"""Finding copies of one picture: the same file, or the picture saved again, resized or with other metadata."""

import os
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from mmcanon.errors import InputError, InputWarning

from ._images import image_size, read_image

# Beyond these, only files that end in the same bytes are decoded.
_MOST_FILES = 100_000
_MOST_BYTES = 10 * 10**9
_TAIL = 4096

_THREADS = 8
_THUMBNAIL = 8
_THUMBNAIL_DISTANCE = 3 * _THUMBNAIL  # 3 grey levels a pixel
_NEIGHBOURS = 4
_LUMA = np.array([0.299, 0.587, 0.114])


def find_copies(images: Sequence[Path], originals: Sequence[Path]) -> dict[Path, Path]:
    """Each of `images` that shows the same picture as one of `originals`, with that one. Broken files match nothing."""
    from scipy.spatial import KDTree

    if not images or not originals:
        return {}
    with ThreadPoolExecutor(_THREADS) as pool:
        if _is_too_much([*images, *originals]):
            tails = [dict(zip(side, pool.map(_tail_hash, side), strict=True)) for side in (images, originals)]
            shared = set(tails[0].values()) & set(tails[1].values())
            images, originals = ([path for path in side if side[path] in shared] for side in tails)
        sides = [zip(side, pool.map(_thumbnail, side), strict=True) for side in (images, originals)]
        asked, known = ({path: small for path, small in side if small is not None} for side in sides)
        if not asked or not known:
            return {}
        tree, originals = KDTree(list(known.values())), list(known)

        def original_of(image: Path) -> Path | None:
            _, places = tree.query(asked[image], _NEIGHBOURS, distance_upper_bound=_THUMBNAIL_DISTANCE)
            near = (originals[place] for place in places if place < len(originals))
            return next((original for original in near if is_copy(image, original)), None)

        return {image: found for image, found in zip(asked, pool.map(original_of, asked), strict=True) if found}


def without_copies(scored: Sequence[Path], seen: Sequence[Path]) -> list[Path]:
    """Those that may be scored against `seen`. A warning counts the others."""
    copies = find_copies(scored, seen)
    if copies:
        example = "{} is a copy of {}".format(*next(iter(copies.items())))
        if copies.keys() >= set(scored):
            raise InputError(f"No image is left to score, since all are copies: {example}. Remove the copies")
        message = f"{len(copies)} of {len(scored)} images are left out of the score as copies: {example}"
        warnings.warn(message, InputWarning, stacklevel=1)
    return [path for path in scored if path not in copies]


def is_copy(first: Path, second: Path) -> bool:
    """Whether the two differ nowhere by more than compression and resampling explain."""
    one, other = _thumbnail(first), _thumbnail(second)
    if one is None or other is None or np.linalg.norm(one - other.astype(float)) > _THUMBNAIL_DISTANCE:
        return False
    # Fine enough to see a small subject move, and coarse enough to average the noise of saving away.
    sides = np.minimum(image_size(first), image_size(second))
    height, width = np.clip(sides // 4, np.minimum(sides, _THUMBNAIL), 128).tolist()
    one, other = (_shrunk(path, width, height).astype(np.float32) for path in (first, second))
    contrast = one.std(axis=(0, 1)).mean()
    colour, grey = np.abs(one - other), np.abs((one - other) @ _LUMA)  # JPEG keeps less of the colour
    is_alike = grey.mean() <= 0.1 * contrast and colour.mean() <= 0.25 * contrast
    return bool(is_alike and grey.max() <= min(1.2 * contrast, 22) and colour.max() <= 40)


def _is_too_much(files: Sequence[Path]) -> bool:
    return len(files) > _MOST_FILES or sum(path.stat().st_size for path in files if path.is_file()) > _MOST_BYTES


def _tail_hash(path: Path) -> int | None:
    """Metadata mostly stands at the start of a file."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL, 0))
        return hash(file.read())


def _thumbnail(path: Path) -> np.ndarray | None:
    try:
        status = path.stat()
        return _thumbnail_as_of(path, (status.st_ino, status.st_size, status.st_ctime_ns))
    except (InputError, OSError):  # the start-up checks name such files
        return None


@lru_cache(_MOST_FILES)
def _thumbnail_as_of(path: Path, _version: object) -> np.ndarray:
    return _shrunk(path, _THUMBNAIL, _THUMBNAIL, "L").flatten()


def _shrunk(path: Path, width: int, height: int, mode: str = "RGB") -> np.ndarray:
    # A JPEG that is decoded smaller gains up to a pixel at its edges, so leave many pixels.
    image = Image.fromarray(read_image(path, max(4 * width, 4 * height, 64)))
    return np.asarray(image.convert(mode).resize((width, height), Image.Resampling.BILINEAR))
