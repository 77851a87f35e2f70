"""Showing what a pipeline packed."""

import numpy as np
from torch import Tensor, nn

from mmcanon.geometry import Pose


def as_picture(inputs: Tensor, model: nn.Module) -> np.ndarray:
    """One packed (channels, h, w) image as (h, w, 3) RGB bytes."""
    image = inputs.detach().cpu().float()
    if image.min() < 0 or image.max() <= 1 or image.max() > 255:  # not bytes, so stretch it
        image = (image - image.min()) / (image.max() - image.min()).clamp(min=1e-6) * 255
    if len(image) != 3:
        image = image[:1].expand(3, -1, -1)
    elif getattr(getattr(model, "data_preprocessor", None), "to_rgb", False):
        image = image.flip(0)
    return image.permute(1, 2, 0).round().byte().numpy()


def caption(pose: Pose) -> str:
    """A single pose in a few characters."""
    scale = pose.scale.item()
    extras = ("" if scale == 1 else f" x{scale:.2f}") + (" mirrored" if pose.mirror else "")
    return f"{round(pose.degrees.item()):+}°{extras}"
