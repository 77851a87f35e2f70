"""Canonicalization in plain torch: score every turn of an image, undo the likeliest, and re-align the training set."""

from ._bootstrap import BootstrapRound, RoundReport
from ._canonicalizer import Canonicalizer, Estimate
from ._posterior import Posterior, Prior
from ._table import PoseTable
from .scorers import GroupResNet, PolarScorer, Scorer, SteerableResNet

__all__ = [
    "BootstrapRound",
    "Canonicalizer",
    "Estimate",
    "GroupResNet",
    "PolarScorer",
    "PoseTable",
    "Posterior",
    "Prior",
    "RoundReport",
    "Scorer",
    "SteerableResNet",
]
