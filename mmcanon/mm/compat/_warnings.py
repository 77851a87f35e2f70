"""MMEngine 0.10.7 warns of things that ask nothing of a user, and only their wording tells them from the rest."""

import logging
import re

_HARMLESS = (
    r'"FileClient" will be deprecated.*',
    r'"HardDiskBackend" is the alias.*',
    r"The prefix is not set in metric.*",
    # The old head of a pretrained network.
    r"The model and loaded state dict do not match exactly\s+unexpected key in source state_dict: [^\n]*\s*",
)
_FROZEN = " is skipped since its requires_grad=False"


def demote_harmless_warning(record: logging.LogRecord) -> bool:
    """A logger's filter. These become plain lines of the log, and the one for each frozen weight is dropped."""
    if record.levelno == logging.WARNING and re.fullmatch("|".join(_HARMLESS), record.getMessage()):
        record.levelno, record.levelname = logging.INFO, "INFO"
    return not str(record.msg).endswith(_FROZEN)
