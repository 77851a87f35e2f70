"""Internal: `mmcanon align`, which straightens a folder of photos without labels or a config."""

from ._folder import Outcome, align_folder
from ._results import Settings

__all__ = ["Outcome", "Settings", "align_folder"]
