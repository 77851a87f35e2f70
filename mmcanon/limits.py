"""Internal: the limits on what users bring. Each lies above real use, and docs/limits.md lists them all."""

import math
from collections.abc import Mapping

from mmcanon.errors import InputError

MAX_PIXELS = 100_000_000
MAX_ASPECT_RATIO = 200  # pipelines enlarge the shorter side, so memory grows with this and not with the pixels
MAX_FOLDER_DEPTH = 100
MAX_VALUES = 100  # of an option that takes several numbers
MAX_PASSES = 3_600  # over the test set, in one suite

# The lowest and highest value of each option, in every command that has it. Some commands ask for more.
OPTION_RANGES: dict[str, tuple[float, float]] = {
    "angles": (2, MAX_PASSES),
    "batch_size": (1, 65_536),
    "d": (0.01, 100),
    "degrees": (-3_600, 3_600),
    "devices": (1, 64),
    "epochs": (1, 100_000),
    "focal_length": (0.01, 1_000),
    "hidden_dim": (1, 32_768),
    "interval": (1, 1_000_000),
    "mobius_d": (0.01, 100),
    "neighbours": (1, 1_000_000),
    "num_nodes": (1, 4_096),
    "output_dim": (2, 262_144),
    "samples": (1, 1_000),
    "scales": (0.05, 20),
    "seed": (0, 2**32 - 1),
    "size": (1, 4_096),
    "stop_after": (1, 100_000),
    "tile_size": (16, 16_384),
    "top": (1, 1_000_000),
    "wait_time": (0, 3_600),
    "workers": (0, 256),
}


def require_options_within_limits(options: Mapping[str, object]) -> None:
    """`options` are a command's parsed arguments. Every number among them must be finite, even one without a range."""
    for name, given in options.items():
        flag, (lowest, highest) = f"--{name.replace('_', '-')}", OPTION_RANGES.get(name, (-math.inf, math.inf))
        numbers = [value for value in (given if isinstance(given, list) else [given]) if isinstance(value, int | float)]
        if len(numbers) > MAX_VALUES:
            raise InputError(f"{flag} takes at most {MAX_VALUES} values, not {len(numbers):,}")
        for number in numbers:
            if isinstance(number, float) and not math.isfinite(number):
                raise InputError(f"{flag} must be a finite number, not {number}")
            if number < lowest:
                raise InputError(f"{flag} must be {lowest:,} or more, not {number}")
            if number > highest:
                raise InputError(f"{flag} must be at most {highest:,}, not {number}")


def shape_fault(height: int, width: int) -> str | None:
    """Which limit a picture of this size is past, in words that follow its name."""
    if height * width > MAX_PIXELS:
        return f"has more than {MAX_PIXELS // 10**6} million pixels"
    if max(height, width) > MAX_ASPECT_RATIO * min(height, width):
        return f"is {width:,} x {height:,} pixels, and one side may be at most {MAX_ASPECT_RATIO} times the other"
    return None
