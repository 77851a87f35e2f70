"""Pipeline steps. They work in any MM scope and need no MMPretrain."""

from ._circular_mask import CircularMask
from ._distortions import (
    MobiusView,
    RandomHomography,
    RandomHomographyResizedCrop,
    RandomMobius,
    RandomMobiusResizedCrop,
    TiltView,
)
from ._letterbox import Letterbox
from ._load_image import LoadImage
from ._square_resize import RandomSquareResize, SquareResize

__all__ = [
    "CircularMask",
    "Letterbox",
    "LoadImage",
    "MobiusView",
    "RandomHomography",
    "RandomHomographyResizedCrop",
    "RandomMobius",
    "RandomMobiusResizedCrop",
    "RandomSquareResize",
    "SquareResize",
    "TiltView",
]
