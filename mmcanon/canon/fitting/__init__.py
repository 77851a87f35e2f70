"""Fitting a `FeatureScorer` to a set of photos, without labels and on features that are computed once."""

from ._fit import UPRIGHTS, Fit, fit_scorer

__all__ = ["UPRIGHTS", "Fit", "fit_scorer"]
