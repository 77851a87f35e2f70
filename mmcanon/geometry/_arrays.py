"""Taking numbers from wherever a caller holds them."""

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike


def as_array(values: ArrayLike, dtype: DTypeLike | None = None) -> np.ndarray:
    """`numpy.asarray`, also for a tensor that is on another device, needs gradients or is in bfloat16."""
    if isinstance(values, torch.Tensor):
        values = (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    return np.asarray(values, dtype)
