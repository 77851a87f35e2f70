"""Fitting scorers on a frozen backbone to a set of photos, without labels and on features that are computed once."""

from ._fit import UPRIGHTS, Fit, fit_scorer
from ._scene_fit import fit_scene_scorer

__all__ = ["UPRIGHTS", "Fit", "fit_scene_scorer", "fit_scorer"]
