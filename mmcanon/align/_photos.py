"""Reading a user's photos, several at a time and in bounded memory."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

import numpy as np

from mmcanon.errors import InputError
from mmcanon.files import IMAGE_SUFFIXES, Photo, image_files, image_size, open_photo
from mmcanon.geometry import Pose

_THREADS = min(os.cpu_count() or 1, 4)
_QUEUED = 64
_LARGE_PIXELS = 25_000_000
_ONE_LARGE_AT_A_TIME = threading.Lock()

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def photo_names(source: Path) -> list[str]:
    """Paths below `source`, with forward slashes and otherwise spelled as on disk."""
    names = [path.relative_to(source).as_posix() for path in image_files(source)]
    if not names:
        raise InputError(f"{source} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
    return names


@contextmanager
def opened(path: Path, least_side: int | None = None) -> Iterator[Photo]:
    """The decoded photo. Of the threads with a large one, only one at a time is within this block."""
    with _ONE_LARGE_AT_A_TIME if math.prod(image_size(path, least_side)) > _LARGE_PIXELS else nullcontext():
        yield open_photo(path, least_side)


def read_view(path: Path, size: int, pose: Pose | None = None) -> np.ndarray:
    """The middle square of the photo in RGB, shrunk to `size` and with `pose` undone."""
    with opened(path, least_side=2 * size) as photo:
        pixels = photo.rgb()
        change = Pose(scale=size / min(pixels.shape[:2])) @ (pose or Pose()).inverse()
        return change.as_warp(pixels.shape[:2], (size, size)).warp_image(pixels, padding_mode="edge")


def thread_map(
    work: Callable[[_Item], _Result], items: Sequence[_Item], *, queued: int | None = None
) -> Iterator[_Result]:
    """The results in order. Threads suffice: decoding, warping and encoding all release the interpreter's lock."""
    queued = queued or _QUEUED
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(items), queued):
            yield from pool.map(work, items[start : start + queued])
