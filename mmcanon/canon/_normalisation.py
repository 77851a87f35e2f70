"""How a scorer wants its pixels."""

from torch import Tensor

from .scorers import IMAGENET_MEAN, IMAGENET_STD


def normalise_for_scorer(pixels: Tensor) -> Tensor:
    """From (n, 1 or 3, h, w) pixels between 0 and 1."""
    mean, std = (pixels.new_tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD))
    return (pixels - mean) / std
