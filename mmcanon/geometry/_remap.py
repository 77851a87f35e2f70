"""Reading an array at fractional positions, by OpenCV's fastest route and with a grid made anew for each sample."""

import functools
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy import ndimage

from mmcanon.errors import InputError

from ._plane import HORIZON, Affine, Chain, MobiusMap, Size, shows_horizon

Fill = float | Sequence[float]

_BORDERS = {"constant": cv2.BORDER_CONSTANT, "edge": cv2.BORDER_REPLICATE, "reflect": cv2.BORDER_REFLECT_101}
_SCIPY_MODES = {"constant": "grid-constant", "edge": "nearest", "reflect": "mirror"}
_OPENCV_MAX_SIDE = 32766
_PERSPECTIVE_STRIP_WIDTH = 128
# From version 5 on, OpenCV reads four 8-bit channels twice as fast as three.
_FOUR_CHANNELS_ARE_FASTER = int(cv2.__version__.partition(".")[0]) >= 5

# glibc hands freed memory back to the system until it has once seen a large block freed. Until then, faulting the
# scratch arrays in anew doubles the time of a 1024 x 768 warp. This block is never touched, so it costs nothing.
np.empty(2**24, np.uint8)
Strip = tuple[slice, slice]  # rows and columns

_STRIP_PIXELS = 2**16  # a strip stays near the processor, and is too small for BLAS to start threads on
_STRIP_WIDTH = 64


def check_padding_mode(padding_mode: str) -> str:
    """Return the mode, if it is one."""
    if padding_mode not in _BORDERS:
        raise InputError(f"padding_mode must be one of {', '.join(_BORDERS)}, not {padding_mode!r}")
    return padding_mode


def check_fill(fill: Fill) -> list[float]:
    """Return its values, if they are numbers."""
    values = np.ravel(fill)
    if values.dtype.kind not in "biuf" or values.size == 0:
        raise InputError(f"fill must be a number, or one for each channel, not {fill!r}")
    return values.tolist()


def fill_per_channel(fill: Fill, channels: int) -> list[float]:
    values = [fill] if isinstance(fill, int | float) else check_fill(fill)
    if len(values) not in (1, channels):
        raise InputError(f"fill has {len(values)} values, but the image has {channels} channels")
    return values * (channels // len(values))


def remap(
    image: np.ndarray, to_source: Chain, size: Size, padding_mode: str, fill: list[float], nearest: bool = False
) -> np.ndarray:
    """Read (h, w, 1, 3 or 4) pixels at `to_source` of each pixel of `size`, bilinearly unless `nearest`."""
    if image.shape[2] == 3 and image.dtype == np.uint8 and _FOUR_CHANNELS_ARE_FASTER:
        padded = remap(cv2.cvtColor(image, cv2.COLOR_RGB2RGBA), to_source, size, padding_mode, [*fill, 0], nearest)
        return cv2.cvtColor(padded, cv2.COLOR_RGBA2RGB)
    result = np.empty((*size, image.shape[2]), image.dtype)
    method, border = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR, _BORDERS[padding_mode]
    if max(*image.shape, *size) > _OPENCV_MAX_SIDE:
        order, mode = int(not nearest), _SCIPY_MODES[padding_mode]
        for strip, grid in _grid_strips(to_source, size):
            for channel, value in enumerate(fill):
                result[strip][..., channel] = ndimage.map_coordinates(
                    image[..., channel], grid[::-1], order=order, mode=mode, cval=value
                )
        return result
    if not image[0].flags.c_contiguous or image.strides[0] < 0:
        image = image.copy()  # OpenCV would copy it for every strip
    if (matrix := to_source.matrix()) is None or shows_horizon(to_source, size):
        for strip, grid in _grid_strips(to_source, size):
            cv2.remap(image, grid[0], grid[1], method, result[strip], border, fill)
    elif to_source.bends:
        for rows, columns in _strips(size, _PERSPECTIVE_STRIP_WIDTH):
            part, shifted = result[rows, columns], matrix.copy()
            shifted[:, 2] = matrix.dot((columns.start, rows.start, 1))
            cv2.warpPerspective(image, shifted, part.shape[1::-1], part, method | cv2.WARP_INVERSE_MAP, border, fill)
    else:
        cv2.warpAffine(image, matrix[:2], size[::-1], result, method | cv2.WARP_INVERSE_MAP, border, fill)
    return result


def _strips(size: Size, narrowest: int = _STRIP_WIDTH) -> list[Strip]:
    """Narrow, upright pieces of a frame. Each of their rows reads beside the last, which is then still in the cache."""
    height, width = size
    columns = max(_STRIP_PIXELS // height // narrowest, 1) * narrowest
    rows = _STRIP_PIXELS // min(narrowest, width)
    return [
        (slice(top, min(top + rows, height)), slice(left, min(left + columns, width)))
        for left in range(0, width, columns)
        for top in range(0, height, rows)
    ]


def _grid_strips(chain: Chain, size: Size) -> Iterator[tuple[Strip, np.ndarray]]:
    """Yield each strip, with the float32 x and y of its pixels as (2, rows, columns)."""
    height, width = size
    if (matrix := chain.matrix()) is not None:
        factors = np.zeros((3, 3, 3), np.float32)
        factors[:, 0, 1], factors[:, 1, 0], factors[:, 0, 0] = matrix.T
    elif len(chain.bends) == 1 and isinstance(chain.bends[0], MobiusMap):
        factors = _quadratics(chain.affines[0], chain.bends[0], chain.affines[1])
    else:
        for rows, columns in _strips(size):
            moved = chain.at(np.arange(width)[columns] + 1j * np.arange(height)[rows, None])
            yield (rows, columns), np.stack([moved.real, moved.imag], dtype=np.float32)
        return
    # With one bend, x and y are ratios of quadratics: a thin matrix product and a division, with no complex arrays.
    by_column, by_row = factors @ _powers(width).T, _powers(height)
    for rows, columns in _strips(size):
        planes = by_row[rows] @ by_column[..., columns]
        grid, denominator = planes[:2], planes[2]
        if matrix is not None:
            np.maximum(denominator, HORIZON, out=denominator)
        grid /= denominator
        yield (rows, columns), grid


@functools.lru_cache(maxsize=64)
def _powers(length: int) -> np.ndarray:
    return np.vander(np.arange(length), 3, increasing=True).astype(np.float32)


def _quadratics(inner: Affine, bend: MobiusMap, outer: Affine) -> np.ndarray:
    """[k, i, j] is the factor of y^i x^j in the numerator of x (k = 0), that of y, and their denominator."""
    a, b, c, d = bend
    along_x, along_y = inner.axes
    top = a * inner.shift + b, a * along_x, a * along_y
    bottom = c * inner.shift + d, c * along_x, c * along_y
    below = [term.real for term in _times_conjugate(bottom, bottom)]
    direct, mirror, shift = outer
    above = [
        direct * term + mirror * term.conjugate() + shift * weight
        for term, weight in zip(_times_conjugate(top, bottom), below, strict=True)
    ]
    factors = [term.real for term in above] + [term.imag for term in above] + below
    return np.array(factors, np.float32).reshape(3, 3, 3)


def _times_conjugate(left: tuple[complex, ...], right: tuple[complex, ...]) -> tuple[complex, ...]:
    """Multiply two linear forms in (1, x, y), the second conjugated. The factor of y^i x^j comes at 3 i + j."""
    l1, lx, ly = left
    r1, rx, ry = right[0].conjugate(), right[1].conjugate(), right[2].conjugate()
    return l1 * r1, l1 * rx + lx * r1, lx * rx, l1 * ry + ly * r1, lx * ry + ly * rx, 0, ly * ry, 0, 0
