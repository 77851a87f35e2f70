"""Canonicalization in plain torch: score every turn of an image, undo the likeliest, and re-align the training set."""

from ._bootstrap import BootstrapRound, RoundReport
from ._canonicalizer import Canonicalizer, Estimate
from ._matching import match_poses
from ._posterior import Posterior, Prior
from ._table import PoseTable
from .scorers import EscnnScorer, GroupResNet, OrbitScorer, PolarScorer, RotoScaleResNet, Scorer, SteerableResNet

__all__ = [
    "BootstrapRound",
    "Canonicalizer",
    "EscnnScorer",
    "Estimate",
    "GroupResNet",
    "OrbitScorer",
    "PolarScorer",
    "PoseTable",
    "Posterior",
    "Prior",
    "RotoScaleResNet",
    "RoundReport",
    "Scorer",
    "SteerableResNet",
    "match_poses",
]
