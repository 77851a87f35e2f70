"""Pipeline steps. They work in any MM scope and need no MMPretrain."""

from ._advice import advice_on
from ._apply_warp import apply_warp, checked_size
from ._distortions import (
    MobiusView,
    RandomHomography,
    RandomHomographyResizedCrop,
    RandomMobius,
    RandomMobiusResizedCrop,
    TiltView,
)
from ._framing import CircularMask, Letterbox, RandomShift
from ._load_image import LoadImage
from ._pose_step import Step, loading_steps, with_pose_step
from ._square_resize import RandomSquareResize, SquareResize
