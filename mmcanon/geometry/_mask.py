"""The part of a frame that a turn about its centre keeps."""

import numpy as np

from ._resample import Size


def disc(size: Size) -> np.ndarray:
    """The part of a frame that a turn about its centre keeps.

    Args:
        size: The frame's (height, width).

    Returns:
        (h, w) float32 weights: 1 inside the largest centred circle, falling to 0 over the last pixel of its radius.
    """
    y, x = (np.arange(length, dtype=np.float32) - (length - 1) / 2 for length in size)
    return np.clip(min(size) / 2 - np.hypot(y[:, None], x), 0, 1)
