"""The resampler for arrays: a low-pass filter where the picture shrinks, then one bilinear read."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from mmcanon.errors import InputError

from ._plane import Affine, Chain, Projective, Size, shows_horizon
from ._remap import Fill, fill_per_channel, remap

_OPENCV_TYPES = frozenset(map(np.dtype, (np.uint8, np.uint16, np.int16, np.float32)))
_STEP_RANGE = 1.7  # one filter serves a region whose quarters' steps differ by up to this factor
_SMALLEST_REGION = 32
Span = tuple[float, float]

# Exported models repeat `_low_pass` with these figures, in mm/export/_resampling.py.
PIXEL_SIGMA = 0.4  # the blur that a sharp image is taken to have, in its own pixels
LEAST_SIGMA = 0.33  # below this the kernel's side taps are under a hundredth
REACH = 2.2  # of the kernel, in sigmas
STEP_SLACK = 1e-9  # so that rounding does not choose the filter for a step such as 6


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
    reader = _remap_filtered if antialias else remap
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
        values.view(np.uint8), fills, lambda group, at: remap(group, to_source, size, padding_mode, at, nearest=True)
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


def _remap_filtered(
    pixels: np.ndarray, to_source: Chain, size: Size, padding_mode: str, fill: list[float]
) -> np.ndarray:
    """A bend shrinks one side more than the other, so the output is halved until one filter suits each region."""
    footprint = _source_footprint(to_source, size, None if padding_mode == "reflect" else pixels.shape[:2])
    if footprint.unevenness <= _STEP_RANGE or size[footprint.uneven_axis] < _SMALLEST_REGION:
        part, to_part = _low_pass(pixels, footprint.spans, footprint.steps, padding_mode)
        return remap(part, to_part @ to_source, size, padding_mode, fill)
    height, width = size
    if footprint.uneven_axis == 0:
        halves = ((height // 2, width), 0j), ((height - height // 2, width), 1j * (height // 2))
    else:
        halves = ((height, width // 2), 0j), ((height, width - width // 2), complex(width // 2))
    parts = [
        _remap_filtered(pixels, to_source @ Chain((Affine(1, 0, corner),)), half, padding_mode, fill)
        for half, corner in halves
    ]
    return np.concatenate(parts, axis=footprint.uneven_axis)


class _Footprint(NamedTuple):
    """What part of its source a warp reads, and how sparsely."""

    spans: tuple[Span, Span]  # the least and the greatest x, and y
    steps: tuple[float, float]  # the greatest distance between neighbouring reads, in x and in y
    unevenness: float  # the greatest step over the least
    uneven_axis: int  # the output's axis along which the steps differ most


class _Quarter(NamedTuple):
    step: float
    step_x: float
    step_y: float
    on_picture: bool


def _source_footprint(to_source: Chain, size: Size, picture: Size | None) -> _Footprint:
    """Measured on the output's four quarters. Those wholly beyond `picture` hold no detail, so they do not count."""
    height, width = max(size[0] - 1, 1) / 2, max(size[1] - 1, 1) / 2
    mesh = [to_source.at(complex(x * width, y * height)) for y in range(3) for x in range(3)]
    if to_source.bends and (matrix := to_source.matrix()) is not None:
        return _projective_footprint(matrix, mesh, picture, shows_horizon(to_source, size))
    inside = [picture is None or (0 <= z.real <= picture[1] and 0 <= z.imag <= picture[0]) for z in mesh]
    quarters = []
    for a, b, c, d in ((0, 1, 3, 4), (1, 2, 4, 5), (3, 4, 6, 7), (4, 5, 7, 8)):
        falling, rising = (mesh[d] - mesh[a]) / 2, (mesh[b] - mesh[c]) / 2
        across, down = (falling + rising) / width, (falling - rising) / height
        step_x, step_y = math.hypot(across.real, down.real), math.hypot(across.imag, down.imag)
        on_picture = inside[a] or inside[b] or inside[c] or inside[d]
        quarters.append(_Quarter(max(step_x, step_y, 1), step_x, step_y, on_picture))
    counted = [quarter for quarter in quarters if quarter.on_picture] or quarters
    sizes, steps_x, steps_y, _ = zip(*counted, strict=True)
    top_left, top_right, bottom_left, bottom_right = (quarter.step for quarter in quarters)
    falling_change, rising_change = bottom_right - top_left, top_right - bottom_left
    # A parabola leaves its chords by an eighth of its second difference. Twice that covers arcs.
    sides = (0, 1, 2), (6, 7, 8), (0, 3, 6), (2, 5, 8)
    bulge = max([abs(mesh[start] - 2 * mesh[middle] + mesh[end]) for start, middle, end in sides]) / 4
    xs, ys = [z.real for z in mesh], [z.imag for z in mesh]
    return _Footprint(
        ((min(xs) - bulge, max(xs) + bulge), (min(ys) - bulge, max(ys) + bulge)),
        (max(steps_x), max(steps_y)),
        max(sizes) / min(sizes),
        int(falling_change * rising_change > 0),
    )


def _projective_footprint(
    to_source: np.ndarray, mesh: list[complex], picture: Size | None, endless: bool
) -> _Footprint:
    """Steps grow without bound towards a horizon, so each is measured at the nearest place on the picture."""
    (a, b, _), (d, e, _), (g, h, _) = to_source.tolist()
    depth_x, depth_y, depth = Projective(to_source).inverse().matrix[2].tolist()
    xs, ys = [z.real for z in mesh], [z.imag for z in mesh]
    steps_x, steps_y = [], []
    for x, y in zip(xs, ys, strict=True):
        if picture is not None:
            x, y = min(max(x, 0), picture[1]), min(max(y, 0), picture[0])
        distance = max(depth_x * x + depth_y * y + depth, 0)
        steps_x.append(distance * math.hypot(a - x * g, b - x * h))
        steps_y.append(distance * math.hypot(d - y * g, e - y * h))
    sizes = [max(*steps, 1) for steps in zip(steps_x, steps_y, strict=True)]
    spans = (min(xs), max(xs)), (min(ys), max(ys))
    if endless and picture is not None:
        spans = (0, picture[1]), (0, picture[0])
    # As for a Möbius map, the figures are those of the quarters' centres, which lie halfway to the corners.
    step_x, step_y = (0.75 * max(steps) + 0.25 * min(steps) for steps in (steps_x, steps_y))
    across, down = abs(sum(sizes[2::3]) - sum(sizes[::3])), abs(sum(sizes[6:]) - sum(sizes[:3]))
    return _Footprint(spans, (step_x, step_y), math.sqrt(max(sizes) / min(sizes)), int(across > down))


def _low_pass(
    image: np.ndarray, spans: tuple[Span, Span], steps: tuple[float, float], padding_mode: str
) -> tuple[np.ndarray, Chain]:
    """The part of (h, w, channels) that is read, without what samples `steps` apart cannot hold.

    `spans` are the least and greatest x and y that are read. Also returns the map into the part's coordinates.
    """
    left, right = _window(spans[0], steps[0], image.shape[1], padding_mode)
    top, bottom = _window(spans[1], steps[1], image.shape[0], padding_mode)
    part, to_part = image[top:bottom, left:right], Chain((Affine(1, 0, -complex(left, top)),))
    # Averaging blocks first keeps the Gaussian small, however large the photo.
    block = int((min(*steps, *part.shape[:2]) + STEP_SLACK) // 2)
    if block > 2:
        part, to_small = _average_blocks(part, (block - 1) | 1)
        along_x, along_y = to_small.affines[0].axes
        to_part, steps = to_small @ to_part, (steps[0] * along_x.real, steps[1] * along_y.imag)
    sigma_x, sigma_y = (PIXEL_SIGMA * math.sqrt(max(step**2 - 1, 1e-6)) for step in steps)
    if max(sigma_x, sigma_y) > LEAST_SIGMA:
        taps = _taps(sigma_x, part.shape[1]), _taps(sigma_y, part.shape[0])
        part = cv2.GaussianBlur(part, taps, sigmaX=sigma_x, sigmaY=sigma_y).reshape(part.shape)
    return part, to_part


def _window(span: Span, step: float, length: int, padding_mode: str) -> tuple[int, int]:
    """The pixels along one axis that reads within `span` and their filter touch."""
    if padding_mode == "reflect" and (span[0] < 0 or span[1] > length - 1):
        return 0, length
    start = min(max(math.floor(span[0] - step - 1), 0), length - 1)
    return start, max(min(math.ceil(span[1] + step + 2), length), start + 1)


def _average_blocks(image: np.ndarray, block: int) -> tuple[np.ndarray, Chain]:
    """Shrink by about an odd factor. The outermost pixel centres stay put, since padding mirrors about them."""
    height, width, channels = image.shape
    rows, columns = math.ceil((height - 1) / block), math.ceil((width - 1) / block)
    to_small = Chain((Affine.from_axes(columns / (width - 1), 1j * rows / (height - 1)),))
    averages = cv2.blur(image, (block, block)).reshape(image.shape)
    return remap(averages, to_small.inverse(), (rows + 1, columns + 1), "edge", [0] * channels), to_small


def _taps(sigma: float, length: int) -> int:
    return 2 * min(round(REACH * sigma), length) + 1
