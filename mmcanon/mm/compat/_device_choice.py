"""MMEngine 0.10.7 picks its device when it is imported, and has no setting for it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from mmengine.device import utils

from mmcanon.errors import InputError


@contextmanager
def mmengine_on(device: torch.device) -> Iterator[None]:
    """Within this block, runners put their models on this device."""
    if device.type not in ("cpu", best := utils.DEVICE):
        raise InputError(f"Cannot use the device '{device}': MMEngine runs on {best} here")
    utils.DEVICE = device.type
    try:
        with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            yield
    finally:
        utils.DEVICE = best
