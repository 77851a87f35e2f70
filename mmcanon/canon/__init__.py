"""Canonicalization in plain torch: score every turn of an image, undo the likeliest, and re-align the training set."""

from ._bootstrap import BootstrapRound, RoundReport
from ._canonicalizer import Canonicalizer, Estimate
from ._matching import match_poses
from ._posterior import Posterior, Prior
from ._table import PoseTable
from .scorers import GroupResNet, OrbitScorer, PolarScorer, Scorer, SteerableResNet

__all__ = [
    "BootstrapRound",
    "Canonicalizer",
    "Estimate",
    "GroupResNet",
    "OrbitScorer",
    "PolarScorer",
    "PoseTable",
    "Posterior",
    "Prior",
    "RoundReport",
    "Scorer",
    "SteerableResNet",
    "match_poses",
]
