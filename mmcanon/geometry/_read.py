"""Reading an array at fractional positions, by OpenCV's fastest route."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage

from mmcanon.errors import InputError

from ._grid import grid_strips, strips
from ._plane import Chain, Size, shows_horizon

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


def read(
    image: np.ndarray, to_source: Chain, size: Size, padding_mode: str, fill: list[float], nearest: bool = False
) -> np.ndarray:
    """Read (h, w, 1, 3 or 4) pixels at `to_source` of each pixel of `size`, bilinearly unless `nearest`."""
    if image.shape[2] == 3 and image.dtype == np.uint8 and _FOUR_CHANNELS_ARE_FASTER:
        padded = read(cv2.cvtColor(image, cv2.COLOR_RGB2RGBA), to_source, size, padding_mode, [*fill, 0], nearest)
        return cv2.cvtColor(padded, cv2.COLOR_RGBA2RGB)
    result = np.empty((*size, image.shape[2]), image.dtype)
    method, border = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR, _BORDERS[padding_mode]
    if max(*image.shape, *size) > _OPENCV_MAX_SIDE:
        order, mode = int(not nearest), _SCIPY_MODES[padding_mode]
        for strip, grid in grid_strips(to_source, size):
            for channel, value in enumerate(fill):
                result[strip][..., channel] = ndimage.map_coordinates(
                    image[..., channel], grid[::-1], order=order, mode=mode, cval=value
                )
        return result
    if not image[0].flags.c_contiguous or image.strides[0] < 0:
        image = image.copy()  # OpenCV would copy it for every strip
    if (matrix := to_source.matrix()) is None or shows_horizon(to_source, size):
        for strip, grid in grid_strips(to_source, size):
            cv2.remap(image, grid[0], grid[1], method, result[strip], border, fill)
    elif to_source.bends:
        for rows, columns in strips(size, _PERSPECTIVE_STRIP_WIDTH):
            part, shifted = result[rows, columns], matrix.copy()
            shifted[:, 2] = matrix.dot((columns.start, rows.start, 1))
            cv2.warpPerspective(image, shifted, part.shape[1::-1], part, method | cv2.WARP_INVERSE_MAP, border, fill)
    else:
        cv2.warpAffine(image, matrix[:2], size[::-1], result, method | cv2.WARP_INVERSE_MAP, border, fill)
    return result
