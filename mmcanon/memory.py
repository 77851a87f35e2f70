"""glibc returns each large tensor's memory to the system, so every training step would fetch it again page by page."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # from malloc.h


def keep_freed_memory(device: str) -> None:
    """Up to a gigabyte, for the rest of the process, if it trains on the CPU."""
    if device == "cpu" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, 2**30)
