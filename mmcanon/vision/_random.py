"""Draws come from torch's global generator, which data loaders seed anew for each worker and epoch."""

import numpy as np
import torch


def uniform(count: int) -> np.ndarray:
    return torch.rand(count, dtype=torch.float32, device="cpu").numpy()
