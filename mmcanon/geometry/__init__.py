"""Geometric changes as values: chain them, then apply them once to pixels and labels alike.

Integer coordinates are pixel centres, x runs right and y down, and sizes are (height, width).
`a @ b` applies b first.
"""

from ._crowd import crowd_mobius
from ._distributions import CropDistribution, MobiusDistribution, TiltDistribution
from ._frechet import Spread, frechet_spread, scale_spread, shift_spread
from ._homography import Homography
from ._labels import Labels
from ._mask import disc
from ._mobius import Mobius
from ._pose import Pose
from ._warp import Warp

__all__ = [
    "CropDistribution",
    "Homography",
    "Labels",
    "Mobius",
    "MobiusDistribution",
    "Pose",
    "Spread",
    "TiltDistribution",
    "Warp",
    "crowd_mobius",
    "disc",
    "frechet_spread",
    "scale_spread",
    "shift_spread",
]
