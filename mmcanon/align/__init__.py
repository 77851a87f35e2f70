"""Internal: `mmcanon align`, which straightens a folder of photos without labels or a config."""

from ._folder import Outcome, align_folder
from ._results import Settings
from ._training import Training
from ._views import VIEW_SIZE, estimate_all

__all__ = ["VIEW_SIZE", "Outcome", "Settings", "Training", "align_folder", "estimate_all"]
