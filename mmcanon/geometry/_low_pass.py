"""Removing the detail that a shrinking warp would turn into false patterns."""

import math

import cv2
import numpy as np

from ._plane import Affine, Chain
from ._read import read

Span = tuple[float, float]

_PIXEL_SIGMA = 0.4  # the blur that a sharp image is taken to have, in its own pixels


def low_pass(
    image: np.ndarray, spans: tuple[Span, Span], steps: tuple[float, float], padding_mode: str
) -> tuple[np.ndarray, Chain]:
    """The part of (h, w, channels) that is read, without what samples `steps` apart cannot hold.

    `spans` are the least and greatest x and y that are read. Also returns the map into the part's coordinates.
    """
    left, right = _window(spans[0], steps[0], image.shape[1], padding_mode)
    top, bottom = _window(spans[1], steps[1], image.shape[0], padding_mode)
    part, to_part = image[top:bottom, left:right], Chain((Affine(1, 0, -complex(left, top)),))
    # Averaging blocks first keeps the Gaussian small, however large the photo.
    block = int(min(*steps, *part.shape[:2]) // 2)
    if block > 2:
        part, to_small = _average_blocks(part, (block - 1) | 1)
        along_x, along_y = to_small.affines[0].axes
        to_part, steps = to_small @ to_part, (steps[0] * along_x.real, steps[1] * along_y.imag)
    sigma_x, sigma_y = (_PIXEL_SIGMA * math.sqrt(max(step**2 - 1, 1e-6)) for step in steps)
    if max(sigma_x, sigma_y) > 0.33:  # below this the kernel's side taps are under a hundredth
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
    return read(averages, to_small.inverse(), (rows + 1, columns + 1), "edge", [0] * channels), to_small


def _taps(sigma: float, length: int) -> int:
    return 2 * min(round(2.2 * sigma), length) + 1
