"""Reading a user's photos, several at a time and in bounded memory."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from mmcanon.errors import InputError
from mmcanon.files import image_files
from mmcanon.files._folders import IMAGE_SUFFIXES
from mmcanon.files._images import as_rgb, open_image
from mmcanon.geometry import Pose

MAX_PIXELS = 100_000_000

# Pillow may not read these, but a photo should be listed as unreadable and not passed over in silence.
_SUFFIXES = IMAGE_SUFFIXES | {".avif", ".gif", ".heic", ".heif"}
_THREADS = min(os.cpu_count() or 1, 4)
_QUEUED = 64
_LARGE_PIXELS = 25_000_000
_ONE_LARGE_AT_A_TIME = threading.Lock()

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def photo_names(source: Path) -> list[str]:
    """Paths below `source`, with forward slashes and otherwise spelled as on disk."""
    names = [path.relative_to(source).as_posix() for path in image_files(source, _SUFFIXES)]
    if not names:
        raise InputError(f"{source} holds no images ({', '.join(sorted(_SUFFIXES))})")
    return names


@contextmanager
def opened(path: Path, least_side: int | None = None) -> Iterator[Image.Image]:
    """The decoded photo. Of the threads with a large one, only one at a time is within this block."""
    if not path.is_file():  # opening a pipe would never return
        raise InputError(f"{path} is missing, or is not a file")
    with _ONE_LARGE_AT_A_TIME if _decoded_pixels(path, least_side) > _LARGE_PIXELS else nullcontext():
        yield open_image(path, least_side, MAX_PIXELS)


def read_view(path: Path, size: int, pose: Pose | None = None) -> np.ndarray:
    """The middle square of the photo in RGB, shrunk to `size` and with `pose` undone."""
    with opened(path, least_side=2 * size) as photo:
        pixels = as_rgb(photo)
        change = Pose(scale=size / min(photo.size)) @ (pose or Pose()).inverse()
        return change.as_warp((photo.height, photo.width), (size, size)).warp_image(pixels, padding_mode="edge")


def in_threads(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
    """The results in order. Threads suffice: decoding, warping and encoding all release the interpreter's lock."""
    with warnings.catch_warnings(), ThreadPoolExecutor(_THREADS) as pool:
        warnings.filterwarnings("ignore", module="PIL")  # of large images, for which we have our own limit, and tags
        for start in range(0, len(items), _QUEUED):
            yield from pool.map(work, items[start : start + _QUEUED])


def _decoded_pixels(path: Path, least_side: int | None) -> int:
    try:
        with Image.open(path) as header:
            if least_side:
                header.draft(None, (least_side, least_side))
            return header.width * header.height
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return 0  # decoding names the fault
