"""What mmcanon raises for a mistake in what it was given, and warns with when it leaves something out."""

__all__ = ["InputError", "InputWarning", "WeightsUnavailableError"]


class InputError(ValueError):
    """An option, config or file is wrong. The message names the cause, and the command line prints it as one line."""


class WeightsUnavailableError(InputError):
    """Pretrained weights are not cached, and cannot be downloaded."""


class InputWarning(UserWarning):
    """Part of the input is left out, and the work goes on. The command line prints the message as one line."""
