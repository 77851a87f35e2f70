"""The resampler for arrays: a low-pass filter where the picture shrinks, then one bilinear read."""

import math

import cv2
import numpy as np

from mmcanon.errors import InputError

Size = tuple[int, int]

_BORDERS = {"constant": cv2.BORDER_CONSTANT, "edge": cv2.BORDER_REPLICATE, "reflect": cv2.BORDER_REFLECT_101}
_PIXEL_SIGMA = 0.4  # the blur that a sharp image is taken to have, in its own pixels


def resample_affine(image: np.ndarray, to_source: np.ndarray, size: Size, padding_mode: str, fill: float) -> np.ndarray:
    """Give each pixel of a `size` image the value that `image` has at `to_source @ (x, y, 1)`."""
    if padding_mode not in _BORDERS:
        raise InputError(f"padding_mode must be one of {', '.join(_BORDERS)}, not {padding_mode!r}")
    step_x, step_y = np.linalg.norm(to_source[:2, :2], axis=1)
    smooth, to_smooth = _low_pass(image, step_x, step_y)
    warped = cv2.warpAffine(
        smooth,
        (to_smooth @ to_source)[:2],
        size[::-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=_BORDERS[padding_mode],
        borderValue=(fill,) * 4,
    )
    return warped.reshape(*size, *image.shape[2:])


def _low_pass(image: np.ndarray, step_x: float, step_y: float) -> tuple[np.ndarray, np.ndarray]:
    """Remove what samples this far apart cannot hold. Also returns the matrix into the result's coordinates."""
    height, width = image.shape[:2]
    to_smooth = np.eye(3)
    # Averaging blocks first keeps the Gaussian small, however large the photo.
    block = int(min(step_x, step_y, height, width) // 2)
    if block > 1:
        image = cv2.resize(image, (width // block, height // block), interpolation=cv2.INTER_AREA)
        ratios = np.array([image.shape[1] / width, image.shape[0] / height])
        to_smooth[:2, :2], to_smooth[:2, 2] = np.diag(ratios), (ratios - 1) / 2
        step_x, step_y = ratios * (step_x, step_y)
    sigma_x, sigma_y = (_PIXEL_SIGMA * math.sqrt(max(step**2 - 1, 1e-6)) for step in (step_x, step_y))
    if max(sigma_x, sigma_y) > 0.25:  # below this the kernel's side taps are under a thousandth
        taps = (2 * math.ceil(2 * sigma_x) + 1, 2 * math.ceil(2 * sigma_y) + 1)
        image = cv2.GaussianBlur(image, taps, sigmaX=sigma_x, sigmaY=sigma_y)
    return image, to_smooth
