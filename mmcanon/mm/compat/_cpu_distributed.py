"""MMEngine 0.10.7 selects a CUDA device for every distributed run, whatever the back end."""

import torch.distributed
from mmengine.config import Config
from mmengine.device import get_device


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
