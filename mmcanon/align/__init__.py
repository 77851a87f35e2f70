"""Internal: `mmcanon align`, which straightens a folder of photos without labels or a config."""

from ._canonicalizer import WORDING, new_scorer
from ._results import Settings
from ._run import Copying, Outcome, align_folder
from ._thumbnails import batches

__all__ = ["WORDING", "Copying", "Outcome", "Settings", "align_folder", "batches", "new_scorer"]
