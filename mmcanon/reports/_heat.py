"""A map of values laid over a picture."""

import numpy as np
from matplotlib import colormaps


def with_heat(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """(h, w, 3) RGB bytes, and (h, w) values from 0, in blue, to 1, in red."""
    colours = colormaps["turbo"](np.clip(heat, 0, 1), bytes=True)[..., :3]
    return (image // 2 + colours // 2).astype(np.uint8)
