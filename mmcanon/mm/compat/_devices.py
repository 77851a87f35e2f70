"""MMEngine 0.10.7 picks its device when it is imported, and selects a CUDA device for every distributed run."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
import torch.distributed
from mmengine.config import Config
from mmengine.device import get_device, utils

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


def start_cpu_process_group(config: Config) -> None:
    """Under torchrun on a machine without accelerators, join the group here and keep DDP off any device."""
    if config.get("launcher") != "pytorch" or get_device() != "cpu":
        return
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("gloo")
    stock_wrapper = {
        "type": "MMDistributedDataParallel",
        "broadcast_buffers": False,
        "find_unused_parameters": config.get("find_unused_parameters", False),
    }
    config.model_wrapper_cfg = {**(config.get("model_wrapper_cfg") or stock_wrapper), "device_ids": None}
