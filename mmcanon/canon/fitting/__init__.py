"""Fitting any scorer to a set of images, without labels."""

from ._fit import UPRIGHTS, fit_scorer
from ._task import Fit
from ._upright import UnclearUprightError

__all__ = ["UPRIGHTS", "Fit", "UnclearUprightError", "fit_scorer"]
