"""Checking a device that the user named."""

import torch

from mmcanon.errors import InputError


def usable_device(device: str | None) -> torch.device:
    """The one named or, by default, a CUDA GPU if there is one."""
    try:
        return torch.empty(0, device=device or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise InputError(f"Cannot use the device {device!r}: {str(error).splitlines()[0]}") from error
