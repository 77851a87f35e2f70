"""The resampler for arrays: a low-pass filter where the picture shrinks, then one bilinear read."""

import math
from collections.abc import Callable

import numpy as np

from mmcanon.errors import InputError

from ._low_pass import low_pass
from ._plane import Affine, Chain, Size
from ._reach import reach
from ._read import Fill, fill_per_channel, read

_OPENCV_TYPES = frozenset(map(np.dtype, (np.uint8, np.uint16, np.int16, np.float32)))
_STEP_RANGE = 1.7  # one filter serves a region whose quarters' steps differ by up to this factor
_SMALLEST_REGION = 32


def resample(
    image: np.ndarray, to_source: Chain, size: Size, padding_mode: str, fill: Fill, antialias: bool
) -> np.ndarray:
    """Give each pixel of a `size` image the value that `image` has at `to_source` of it."""
    pixels = image.reshape(*image.shape[:2], -1)
    fills = fill_per_channel(fill, pixels.shape[2])
    if size == image.shape[:2] and _is_identity(to_source):
        return image.copy()
    if image.dtype not in _OPENCV_TYPES:
        pixels = pixels.astype(np.float32 if image.itemsize <= 2 else np.float64)
    reader = _read_filtered if antialias else read
    warped = _in_groups(pixels, fills, lambda group, values: reader(group, to_source, size, padding_mode, values))
    if warped.dtype != image.dtype:
        warped = (warped if image.dtype.kind == "f" else np.rint(warped)).astype(image.dtype)
    return warped.reshape(*size, *image.shape[2:])


def resample_nearest(mask: np.ndarray, to_source: Chain, size: Size, padding_mode: str, fill: Fill) -> np.ndarray:
    """Like `resample`, but values are only copied. They travel as bytes, so every type keeps every bit."""
    values = np.ascontiguousarray(mask).reshape(*mask.shape[:2], math.prod(mask.shape[2:]))
    if values.size == 0:
        return np.empty((*size, *mask.shape[2:]), mask.dtype)
    classes = fill_per_channel(fill, values.shape[2])
    limits = np.iinfo(mask.dtype) if mask.dtype.kind in "iu" else None
    if limits and not limits.min <= min(classes) <= max(classes) <= limits.max:
        raise InputError(f"A mask of {mask.dtype} cannot hold the fill {fill}: use a wider type or another fill")
    fills = np.array(classes).astype(mask.dtype).view(np.uint8).tolist()
    warped = _in_groups(
        values.view(np.uint8), fills, lambda group, at: read(group, to_source, size, padding_mode, at, nearest=True)
    )
    return warped.view(mask.dtype).reshape(*size, *mask.shape[2:])


def _is_identity(chain: Chain) -> bool:
    direct, mirror, shift = chain.affines[0]
    return not chain.bends and abs(direct - 1) + abs(mirror) < 1e-12 and abs(shift) < 1e-8


def _in_groups(
    pixels: np.ndarray, fill: list[float], reader: Callable[[np.ndarray, list[float]], np.ndarray]
) -> np.ndarray:
    """OpenCV takes at most four fill values, and rounds positions coarsely unless there are 1, 3 or 4 channels."""
    channels = pixels.shape[2]
    if channels in (1, 3, 4):
        return reader(pixels, fill)
    step = 4 if channels > 4 else 1
    groups = (slice(first, first + step) for first in range(0, channels, step))
    return np.dstack([_in_groups(pixels[..., group], fill[group], reader) for group in groups])


def _read_filtered(
    pixels: np.ndarray, to_source: Chain, size: Size, padding_mode: str, fill: list[float]
) -> np.ndarray:
    """A bend shrinks one side more than the other, so the output is halved until one filter suits each region."""
    found = reach(to_source, size, None if padding_mode == "reflect" else pixels.shape[:2])
    if found.unevenness <= _STEP_RANGE or size[found.uneven_axis] < _SMALLEST_REGION:
        part, to_part = low_pass(pixels, found.spans, found.steps, padding_mode)
        return read(part, to_part @ to_source, size, padding_mode, fill)
    height, width = size
    if found.uneven_axis == 0:
        halves = ((height // 2, width), 0j), ((height - height // 2, width), 1j * (height // 2))
    else:
        halves = ((height, width // 2), 0j), ((height, width - width // 2), complex(width // 2))
    parts = [
        _read_filtered(pixels, to_source @ Chain((Affine(1, 0, corner),)), half, padding_mode, fill)
        for half, corner in halves
    ]
    return np.concatenate(parts, axis=found.uneven_axis)
