"""Internal: writing trained models in the forms that other tools load."""

from ._backbone import backbone_checkpoint
from ._classifier import exportable_classifier
from ._formats import export_model, format_of
from ._poses import export_poses
from ._wrapper import load_export_wrapper

__all__ = [
    "backbone_checkpoint",
    "export_model",
    "export_poses",
    "exportable_classifier",
    "format_of",
    "load_export_wrapper",
]
