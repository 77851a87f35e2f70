"""Telling a user's mistake, which gets one line, from a fault in the code, which keeps its traceback."""

import re
import traceback

from mmcanon.errors import InputError

_MM_PACKAGES = ("mmcv", "mmengine", "mmpretrain")
_WRONG_OPTION = r"__init__\(\) (got an unexpected keyword|missing \d+ required)"
_NO_ROOM = "No space left on device|File too large|Disk quota exceeded"


def is_mistake(error: Exception) -> bool:
    if isinstance(error, InputError | OSError):
        return True
    if isinstance(error, RuntimeError) and re.search(_NO_ROOM, str(error)):  # from torch, as for shared memory
        return True
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_from_mm = frame.f_globals.get("__name__", "").partition(".")[0] in _MM_PACKAGES
    if isinstance(error, AssertionError | KeyError | ValueError):  # with a sentence, this is MM refusing an option
        return is_from_mm and " " in str(error)
    return is_from_mm and isinstance(error, TypeError) and re.search(_WRONG_OPTION, str(error)) is not None


def one_line(error: Exception) -> str:
    text = str(error.args[0]) if isinstance(error, KeyError) else str(error)
    # An error from a data-loading worker arrives with the worker's traceback in front.
    return " ".join(text.rpartition(f"{type(error).__name__}: ")[2].split())
