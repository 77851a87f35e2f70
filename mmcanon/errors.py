"""The errors that mmcanon raises for a mistake in what it was given."""

__all__ = ["InputError", "WeightsUnavailableError"]


class InputError(ValueError):
    """An option, config or file is wrong. The message names the cause, and the command line prints it as one line."""


class WeightsUnavailableError(InputError):
    """Pretrained weights are not cached, and cannot be downloaded."""
