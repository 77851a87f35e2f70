"""A timm model's weights under the names of an MMPretrain backbone."""

import re
from collections.abc import Iterator
from typing import Any

import torch
from mmpretrain.models import build_backbone
from timm.models import ResNet, VisionTransformer
from torch import nn

from mmcanon.errors import InputError

_FORMAT_VERSION = 1
_RESNET_DEPTHS = {f"resnet{depth}": depth for depth in (18, 34, 50, 101, 152)}

Renames = dict[str, str]  # from a pattern in timm's keys to what takes its place

_VIT_RENAMES = {
    r"^patch_embed\.proj\.": "patch_embed.projection.",
    r"^blocks\.": "layers.",
    r"\.norm([12])\.": r".ln\1.",
    r"\.mlp\.fc1\.": ".ffn.layers.0.0.",
    r"\.mlp\.fc2\.": ".ffn.layers.1.",
    r"^norm\.": "ln1.",
}


def backbone_checkpoint(model: nn.Module, name: str, options: dict[str, Any], size: int) -> dict[str, Any]:
    """What `init_cfg=dict(type='Pretrained', prefix='backbone')` reads, with the backbone's config in `meta`.

    That is MMPretrain's own ResNet or ViT if it takes every key and gives the same features, else its timm wrapper.
    `model` is in evaluation mode, and `name` and `options` are what timm built it from.
    """
    for config, renames in _native_backbones(model, name, size):
        native = _loaded(config, model, renames)
        if native is not None and _same_features(native, model, size):
            return _checkpoint(native, config)
    config = {"type": "TIMMBackbone", "model_name": name, **options}
    wrapped = _loaded(config, model, {"^": "timm_model."})
    if wrapped is None:
        raise InputError(f"MMPretrain has no backbone that takes every weight of {name}")
    return _checkpoint(wrapped, config)


def _native_backbones(model: Any, name: str, size: int) -> Iterator[tuple[dict[str, Any], Renames]]:
    if isinstance(model, ResNet) and (depth := _RESNET_DEPTHS.get(name.partition(".")[0])):
        width = model.state_dict()["layer1.0.conv1.weight"].shape[0]
        yield {"type": "ResNet", "depth": depth, **({} if width == 64 else {"base_channels": width})}, {}
    if type(model) is VisionTransformer and "blocks.0.mlp.fc1.weight" in model.state_dict():
        block: Any = model.blocks[0]
        arch = {
            "embed_dims": model.embed_dim,
            "num_layers": len(model.blocks),
            "num_heads": block.attn.num_heads,
            "feedforward_channels": block.mlp.fc1.out_features,
        }
        patch_size = model.patch_embed.patch_size[0]
        yield {"type": "VisionTransformer", "arch": arch, "img_size": size, "patch_size": patch_size}, _VIT_RENAMES


def _loaded(config: dict[str, Any], model: nn.Module, renames: Renames) -> nn.Module | None:
    weights = model.state_dict()
    for pattern, replacement in renames.items():
        weights = {re.sub(pattern, replacement, key): tensor for key, tensor in weights.items()}
    backbone = build_backbone(config)
    try:
        backbone.load_state_dict(weights)
    except RuntimeError:
        return None
    backbone.eval()  # MMPretrain's ResNet returns None from this
    return backbone


@torch.no_grad()
def _same_features(native: nn.Module, model: nn.Module, size: int) -> bool:
    images = torch.randn(2, 3, size, size, generator=torch.Generator().manual_seed(0))
    expected, features = model(images), native(images)[-1]
    pooled = features.mean(dim=(2, 3)) if features.ndim == 4 else features
    return pooled.shape == expected.shape and bool((pooled - expected).norm() <= 1e-4 * expected.norm())


def _checkpoint(backbone: nn.Module, config: dict[str, Any]) -> dict[str, Any]:
    weights = dict(backbone.state_dict(prefix="backbone."))
    return {"meta": {"version": _FORMAT_VERSION, "backbone": config}, "state_dict": weights}
