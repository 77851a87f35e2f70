"""Fitting any scorer to a set of images, without labels."""

from ._fit import UPRIGHTS, fit_scorer
from ._task import Fit

__all__ = ["UPRIGHTS", "Fit", "fit_scorer"]
