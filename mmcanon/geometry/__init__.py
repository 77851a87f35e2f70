"""Geometric changes as values: chain them, then apply them once to pixels and labels alike.

Integer coordinates are pixel centres, x runs right and y down, and sizes are (height, width).
`a @ b` applies b first.
"""

from ._arrays import as_array
from ._boxes import frame_box
from ._crowd import CROWD_MAGNITUDE, CROWD_PROBABILITY, crowd_mobius, crowd_padding
from ._distortion import Distortion, WarpParams
from ._distributions import CropDistribution, MobiusDistribution, TiltDistribution, checked_probability
from ._frechet import Spread, frechet_spread, scale_spread, shift_spread
from ._homography import Homography
from ._labels import NOWHERE, Labels, as_rows
from ._mask import disc
from ._mobius import Mobius
from ._patches import PatchDistribution, ScaleDistribution
from ._plane import HORIZON, Size, as_complex, in_frame
from ._pose import Pose, is_quarter_turn, quarter_turn
from ._read import Fill, check_fill, check_padding_mode, fill_per_channel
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
