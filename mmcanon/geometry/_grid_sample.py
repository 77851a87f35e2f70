"""`grid_sample` on every device."""

import torch
from torch import Tensor
from torch.nn import functional as F


def grid_sample(images: Tensor, grid: Tensor, *, align_corners: bool, padding_mode: str = "zeros") -> Tensor:
    """On Apple's GPU, torch 2.7 has neither its gradient nor its border padding, so the CPU computes those."""
    needs_gradient = torch.is_grad_enabled() and (images.requires_grad or grid.requires_grad)
    if images.is_mps and (needs_gradient or padding_mode == "border"):
        return F.grid_sample(images.cpu(), grid.cpu(), "bilinear", padding_mode, align_corners).to(images.device)
    return F.grid_sample(images, grid, "bilinear", padding_mode, align_corners)
