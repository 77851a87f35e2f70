"""Robustness suites for any `predict(images) -> scores`."""

from ._rotation import Prediction, RotationResult, rotation_suite

__all__ = ["Prediction", "RotationResult", "rotation_suite"]
