"""Internal: writing trained models in the forms that other tools load."""

from ._backbone import backbone_checkpoint
from ._formats import export_model, format_of
from ._wrapper import load_export_wrapper

__all__ = ["backbone_checkpoint", "export_model", "format_of", "load_export_wrapper"]
