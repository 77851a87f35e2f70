"""Internal: `mmcanon align`, which straightens photos, or the subjects in boxes, without labels or a config."""

from ._canonicalizer import WORDING, new_scorer
from ._distill import students_of_run
from ._photos import read_view
from ._results import Settings
from ._run import Outcome, align, is_video, views_of_run
from ._samples import Copying
from ._student import STUDENTS
from ._thumbnails import batches

__all__ = [
    "STUDENTS",
    "WORDING",
    "Copying",
    "Outcome",
    "Settings",
    "align",
    "batches",
    "is_video",
    "new_scorer",
    "read_view",
    "students_of_run",
    "views_of_run",
]
