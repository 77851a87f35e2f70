"""What mmcanon raises for a mistake in what it was given, and warns with when it leaves something out."""

from textwrap import shorten

__all__ = ["InputError", "InputWarning", "WeightsUnavailableError"]

_LONGEST_FAULT = 300  # characters, which hold a name and two shapes


class InputError(ValueError):
    """An option, config or file is wrong. The message names the cause, and the command line prints it as one line."""


class WeightsUnavailableError(InputError):
    """Pretrained weights are not cached, and cannot be downloaded."""


class InputWarning(UserWarning):
    """Part of the input is left out, and the work goes on. The command line prints the message as one line."""


def is_misfit(error: Exception) -> bool:
    """Internal: whether this is PyTorch's error for weights that do not fit, which has no class of its own."""
    return "loading state_dict" in str(error)


def first_misfit(error: Exception) -> str:
    """Internal: the first fault in PyTorch's error for weights that do not fit. It may list hundreds of names."""
    return shorten(str(error).splitlines()[1], _LONGEST_FAULT, placeholder=" ...")
