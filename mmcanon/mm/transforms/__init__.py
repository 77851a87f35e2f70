"""Pipeline steps. They work in any MM scope and need no MMPretrain."""

from ._circular_mask import CircularMask
from ._letterbox import Letterbox
from ._mobius import MobiusView, RandomMobius, RandomMobiusResizedCrop
from ._square_resize import RandomSquareResize, SquareResize

__all__ = [
    "CircularMask",
    "Letterbox",
    "MobiusView",
    "RandomMobius",
    "RandomMobiusResizedCrop",
    "RandomSquareResize",
    "SquareResize",
]
