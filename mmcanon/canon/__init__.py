"""Canonicalization in plain torch: score every turn of an image, undo the likeliest, and re-align the training set.

"The paper" is Schmidt and Stober, "Robust Canonicalization through Bootstrapped Data Re-Alignment".
"""

from ._bootstrap import BootstrapRound, RoundReport
from ._canonicalizer import Canonicalizer, Estimate
from ._device import usable_device
from ._file import canonicalizer_file
from ._matching import match_poses
from ._photo import upright, upright_warp, warp_photo
from ._pose_file import (
    PoseRow,
    extend_poses,
    key_cells,
    key_name,
    pose_cells,
    poses_of,
    read_poses,
    with_anchors,
    write_poses,
)
from ._posterior import Posterior, Prior
from ._table import PoseTable
from ._tracks import TrackCanonicalizer, box_warp, read_headings, require_any_angle, smooth_track
from ._verdict import Verdict, Wording, advise, judge
from .fitting import UPRIGHTS, Fit, UnclearUprightError, fit_scorer
from .scorers import (
    EscnnScorer,
    FeatureScorer,
    GroupResNet,
    OrbitScorer,
    PolarScorer,
    PolarStudent,
    Reading,
    ResNetStudent,
    RotoScaleResNet,
    SceneScorer,
    Scorer,
    SteerableResNet,
)
from .wrapper import Canonicalized

__all__ = [
    "BootstrapRound",
    "Canonicalized",
    "Canonicalizer",
    "EscnnScorer",
    "Estimate",
    "FeatureScorer",
    "Fit",
    "GroupResNet",
    "OrbitScorer",
    "PolarScorer",
    "PolarStudent",
    "PoseTable",
    "Posterior",
    "Prior",
    "Reading",
    "ResNetStudent",
    "RotoScaleResNet",
    "RoundReport",
    "SceneScorer",
    "Scorer",
    "SteerableResNet",
    "TrackCanonicalizer",
    "Verdict",
    "canonicalizer_file",
    "fit_scorer",
    "judge",
    "match_poses",
]
