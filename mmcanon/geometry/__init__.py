"""Geometric changes as values: chain them, then apply them once to pixels and labels alike.

Integer coordinates are pixel centres, x runs right and y down, and sizes are (height, width).
`a @ b` applies b first.
"""

from ._distortion import CROWD_MAGNITUDE, CROWD_PROBABILITY, Distortion, WarpParams, crowd_mobius, crowd_padding
from ._distributions import (
    CropDistribution,
    MobiusDistribution,
    PatchDistribution,
    ScaleDistribution,
    TiltDistribution,
    checked_probability,
)
from ._frames import framed
from ._frechet import Spread, frechet_spread, scale_spread, shift_spread
from ._grid_sample import grid_sample
from ._homography import Homography
from ._images import moves_whole_pixels, pil_like, warp_any
from ._labels import NOWHERE, Labels, as_rows
from ._mobius import Mobius
from ._plane import HORIZON, Size, as_array, as_complex, disc, in_frame
from ._pose import Pose, is_quarter_turn, quarter_turn
from ._remap import Fill, check_fill, check_padding_mode, fill_per_channel
from ._resample import LEAST_SIGMA, PIXEL_SIGMA, REACH, STEP_SLACK
from ._shapes import frame_box
from ._warp import Warp, chained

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
