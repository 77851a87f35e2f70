"""How a model wants its pixels."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmcanon.canon.scorers import IMAGENET_MEAN, IMAGENET_STD
from mmcanon.errors import InputError

Channels = Sequence[float] | Tensor | float


def normalisation(model: nn.Module, mean: Channels | None, std: Channels | None) -> tuple[Tensor, Tensor]:
    """Two (channels, 1, 1) tensors. The model takes `(pixels - mean) / std`, with pixels from 0 to 1."""
    if (mean is None) != (std is None):
        raise InputError("Give both mean and std, or neither")
    stated = _stated_by(model) if mean is None else (mean, std)
    if stated is None:
        message = (
            f"{type(model).__name__} does not state its normalisation, so ImageNet's is assumed: give mean and std"
        )
        warnings.warn(message, stacklevel=3)
        stated = IMAGENET_MEAN, IMAGENET_STD
    centre, spread = (torch.as_tensor(part, dtype=torch.float32).reshape(-1, 1, 1) for part in stated)
    if not {len(centre), len(spread)} <= {1, 3} or not (spread > 0).all():
        raise InputError(f"mean and std take one number or three, and std is positive, not {stated[0]} and {stated[1]}")
    if centre.max() > 1:
        raise InputError(f"mean and std are for pixels from 0 to 1: divide {stated[0]} and {stated[1]} by 255")
    return centre, spread


def _stated_by(model: nn.Module) -> tuple[Any, Any] | None:
    """The outermost statement counts, so that a backbone within the user's own module is found too."""
    for part in model.modules():
        if hasattr(getattr(part, "transform", None), "image_mean"):  # torchvision's detectors normalise by themselves
            return 0.0, 1.0
        if type(part).__module__.startswith("torchvision.models."):
            return IMAGENET_MEAN, IMAGENET_STD
        if hasattr(steps := getattr(part, "data_preprocessor", None), "std"):  # MMEngine's, for bytes
            return steps.mean / 255, steps.std / 255  # type: ignore[union-attr]
        for settings in (getattr(part, name, None) for name in ("preprocess_cfg", "pretrained_cfg")):  # OpenCLIP, timm
            if isinstance(settings, Mapping) and "mean" in settings and "std" in settings:
                return settings["mean"], settings["std"]
    return None
