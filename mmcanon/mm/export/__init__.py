"""Internal: writing trained models in the forms that other tools load."""

from ._backbone import backbone_checkpoint
from ._formats import export_model, format_of
from ._poses import export_poses
from ._wrapper import ExportWrapper
