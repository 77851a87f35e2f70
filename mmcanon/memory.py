"""Ways of holding tensors that make training faster."""

import ctypes
import os
import platform

import torch
from torch import nn

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # from malloc.h
_WIDEST_VECTOR = 16  # floats, in AVX-512


def keep_freed_memory(device: str) -> None:
    """Up to a gigabyte, for the rest of the process, if it trains on the CPU.

    glibc returns each large tensor's memory to the system, so every step would fetch it again page by page.
    """
    if device == "cpu" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, 2**30)


def allows_channels_last(network: nn.Module) -> bool:
    """In that layout, PyTorch crashes on a CPU when it trains a strided 1 x 1 convolution of only a few channels."""
    return not any(
        layer.kernel_size == (1, 1) and max(layer.stride) > 1 and layer.in_channels < _WIDEST_VECTOR
        for layer in network.modules()
        if isinstance(layer, nn.Conv2d)
    )


def cpu_has_bfloat16() -> bool:
    """oneDNN's own answer is also yes where it only emulates the instructions."""
    limit = (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA") or "").upper()
    is_native = torch.cpu._is_avx512_bf16_supported() and limit not in ("AVX512_CORE", "AVX512_CORE_VNNI")
    return is_native and torch.ops.mkldnn._is_mkldnn_bf16_supported()
