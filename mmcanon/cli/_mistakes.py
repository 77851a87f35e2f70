"""Telling a user's mistake, which gets one line, from a fault in the code, which keeps its traceback."""

import errno
import re
import traceback

from mmcanon.errors import InputError

_OPTION_TAKERS = ("mmcv.", "mmengine.", "mmpretrain.", "torch.optim.", "torch.utils.data.")
_WRONG_OPTION = r"__init__\(\) (got an unexpected keyword|missing \d+ required)"
# What torch and pathlib raise as a RuntimeError, although it comes from the file system.
_FROM_STORAGE = "No space left on device|File too large|Disk quota exceeded|Symlink loop from"


def is_mistake(error: Exception) -> bool:
    if isinstance(error, InputError | OSError):
        return True
    if isinstance(error, RuntimeError) and re.search(_FROM_STORAGE, str(error)):
        return True
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    takes_options = modules[-1].startswith(_OPTION_TAKERS)
    if isinstance(error, AssertionError | KeyError | ValueError):  # with a sentence, this is the refusal of an option
        return takes_options and " " in str(error)
    if not isinstance(error, TypeError) or not re.search(_WRONG_OPTION, str(error)):
        return False
    return takes_options or "mmengine.registry.build_functions" in modules  # our classes hand options to their bases


def one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.EDQUOT, errno.EFBIG, errno.ENOSPC):
        target = error.filename or "a log or a temporary file"
        return f"Cannot write {target}: {error.strerror}. Make room on the disk, and run the command again"
    text = str(error.args[0]) if isinstance(error, KeyError) else str(error)
    # An error from a data-loading worker arrives with the worker's traceback in front.
    return " ".join(text.rpartition(f"{type(error).__name__}: ")[2].split())
