"""timm's models as encoders: images in, one vector for each out."""

import hashlib
from typing import Any

import timm
import torch
from torch import nn

from mmcanon.errors import InputError

from ._settings import Pretraining

_REFUSALS = (AssertionError, IndexError, KeyError, RuntimeError, TypeError, ValueError)  # timm has no error of its own


def is_vit(name: str) -> bool:
    return timm.models.is_model_in_modules(name, ["vision_transformer", "deit"])


def timm_options(settings: Pretraining) -> dict[str, Any]:
    any_size = {"img_size": settings.size, "dynamic_img_size": True, "dynamic_img_pad": True}
    return (any_size if is_vit(settings.backbone) else {}) | settings.backbone_options


def build_backbone(settings: Pretraining, **defaults: Any) -> nn.Module:
    """With random weights. `defaults` are timm's arguments, and give way to the user's."""
    name = settings.backbone
    if not timm.is_model(name):
        raise InputError(f"timm has no model named {name!r}; try resnet18, resnet50 or vit_small_patch16_224")
    options = defaults | timm_options(settings)
    try:
        return timm.create_model(name, pretrained=False, checkpoint_path=None, num_classes=0, **options)
    except _REFUSALS as error:
        raise InputError(f"Cannot build {name} with {options}: {error}") from error


@torch.no_grad()
def feature_count(backbone: nn.Module, size: int) -> int:
    """Found by a trial, which also shows that the backbone takes images of this size."""
    was_training = backbone.training
    try:
        return backbone.eval()(torch.zeros(1, 3, size, size)).shape[1]
    except _REFUSALS as error:
        raise InputError(f"The backbone cannot take images of {size} x {size} pixels: {error}") from error
    finally:
        backbone.train(was_training)


def weights_digest(backbone: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in backbone.state_dict().values():
        digest.update(tensor.flatten().view(torch.uint8).numpy())
    return digest.hexdigest()
