"""Fitting any scorer to a set of images, without labels."""

from ._fit import UPRIGHTS, fit_scorer
from ._from_teacher import MOST_IMAGES, Labels, quick_precision, unrounded
from ._task import Fit, SharedImages, Trainer
from ._upright import UnclearUprightError

__all__ = [
    "MOST_IMAGES",
    "UPRIGHTS",
    "Fit",
    "Labels",
    "SharedImages",
    "Trainer",
    "UnclearUprightError",
    "fit_scorer",
    "quick_precision",
    "unrounded",
]
