"""Canonicalization in plain torch: score every turn of an image, undo the likeliest, and re-align the training set.

"The paper" is Schmidt and Stober, "Robust Canonicalization through Bootstrapped Data Re-Alignment".
"""

from ._bootstrap import BootstrapRound, RoundReport
from ._canonicalizer import Canonicalizer, Estimate
from ._copies import subtract_border_color
from ._device import usable_device
from ._file import canonicalizer_file
from ._leaving_alone import suitable_leave_alone
from ._matching import match_poses
from ._photo import upright, upright_warp, warp_photo
from ._pose_file import PoseRow, extend_poses, pose_cells, poses_of, read_poses, with_anchors, write_poses
from ._posterior import Posterior, Prior
from ._table import PoseTable
from ._verdict import LEAST_PHOTOS, Verdict, judge
from .fitting import Fit, fit_scene_scorer, fit_scorer
from .scorers import (
    EscnnScorer,
    FeatureScorer,
    GroupResNet,
    OrbitScorer,
    PolarScorer,
    Reading,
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
    "PoseTable",
    "Posterior",
    "Prior",
    "Reading",
    "RotoScaleResNet",
    "RoundReport",
    "SceneScorer",
    "Scorer",
    "SteerableResNet",
    "Verdict",
    "canonicalizer_file",
    "fit_scene_scorer",
    "fit_scorer",
    "judge",
    "match_poses",
]
