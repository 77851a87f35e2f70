"""The error that mmcanon raises for a mistake in what it was given."""

__all__ = ["InputError"]


class InputError(ValueError):
    """An option, config or file is wrong. The message names the cause, and the command line prints it as one line."""
