"""Giving a moved label the type that it came with."""

from typing import Any

import numpy as np
import torch


def like(values: Any, original: Any) -> Any:
    """Coordinates as the same kind of container. Whole numbers become float32, since rounding would misplace them."""
    values = np.asarray(values)
    if hasattr(original, "tensor"):  # MMDetection's box classes
        return type(original)(like(values, original.tensor))
    if isinstance(original, torch.Tensor):
        return torch.tensor(values, dtype=original.dtype if original.is_floating_point() else torch.float32)
    if isinstance(original, np.ndarray | np.generic):
        return values.astype(original.dtype if original.dtype.kind == "f" else np.float32)
    return values.tolist()


def rows_of(values: Any, index: np.ndarray) -> Any:
    return type(values)(values[row] for row in index) if isinstance(values, list | tuple) else values[index]
