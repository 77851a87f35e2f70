"""Any of timm's networks as the backbone of a classifier, an embedder or a crowd counter."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmcanon.backbones import create_backbone
from mmcanon.errors import InputError
from mmcanon.registry import MODELS


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """Gives one feature vector an image, pooled as the network was trained to. `--backbone` puts it in a config.

    Unlike MMPretrain's `TIMMBackbone`, it fetches its weights when training starts, so testing needs no download.

    Args:
        model_name: Such as `'resnet18.a1_in1k'`.
        pretrained: True for timm's weights, False for none, or a file that holds them.
        frozen_stages: As in MMPretrain's ResNet: 0 freezes the stem, 1 also the layers of stride 4, and so on.
        strides: Give the feature maps of these strides instead of a vector.
        img_size: The side of the images, for networks that must know it.
        input_mean: With `input_std`, how the images were normalised, from 0 to 255, if not as the network expects.
        pooled: False gives the last feature map instead of a vector.
        norm_eval: Batch norm keeps its pretrained statistics in training.
    """

    _is_init: bool

    def __init__(
        self,
        model_name: str,
        pretrained: bool | str = True,
        frozen_stages: int = -1,
        strides: Sequence[int] | None = None,
        img_size: int | None = None,
        input_mean: Sequence[float] | None = None,
        input_std: Sequence[float] | None = None,
        pooled: bool = True,
        norm_eval: bool = False,
    ) -> None:
        import timm

        super().__init__()
        self.model_name, self.pretrained, self.pooled, self.norm_eval = model_name, pretrained, pooled, norm_eval
        known = timm.get_pretrained_cfg(model_name)
        self.needs_size = bool(known and known.fixed_input_size)
        self._options: dict[str, Any] = {}
        if self.needs_size and img_size is not None:
            self._options["img_size"] = img_size
            if model_name.startswith(("deit", "eva", "flexivit", "vit_")) and "relpos" not in model_name:
                self._options["dynamic_img_size"] = True  # for images that are not square
        self.timm_model = self._network()
        if strides is not None:
            self._options = {"features_only": True, "out_indices": self._stages_with(strides)}
            self.timm_model = self._network()
        self._frozen = self._first_layers(frozen_stages)
        for layer in self._frozen:
            layer.requires_grad_(False).eval()
        for weight in self.timm_model.parameters(recurse=False) if self._frozen else ():
            weight.requires_grad_(False)  # a transformer's class token and position table come before every layer
        self._converts = input_mean is not None and input_std is not None
        if self._converts:
            mean, std = (255 * _by_channel(self.timm_model.pretrained_cfg[name]) for name in ("mean", "std"))
            self.register_buffer("_gain", _by_channel(input_std) / std, persistent=False)
            self.register_buffer("_offset", (_by_channel(input_mean) - mean) / std, persistent=False)

    @property
    def has_batch_norm(self) -> bool:
        return any(isinstance(layer, _BatchNorm) for layer in self.modules())

    def init_weights(self) -> None:
        if self.pretrained and not self._is_init:
            self.timm_model.load_state_dict(self._network(self.pretrained).state_dict())
        self._is_init = True

    def train(self, mode: bool = True) -> "TimmBackbone":
        super().train(mode)
        norms = [layer for layer in self.modules() if self.norm_eval and isinstance(layer, _BatchNorm)]
        for layer in (*self._frozen, *norms):
            layer.eval()
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        if self._converts:
            images = images * self.get_buffer("_gain") + self.get_buffer("_offset")
        features = self.timm_model(images) if self.pooled else self.timm_model.forward_features(images)
        return (features,) if isinstance(features, Tensor) else tuple(features)

    @torch.no_grad()
    def widths(self, side: int) -> tuple[int, ...]:
        """The channels of each output, from a trial in evaluation mode on a square image."""
        try:
            return tuple(features.shape[1] for features in self.eval()(torch.zeros(1, 3, side, side)))
        except (AssertionError, RuntimeError) as error:
            raise InputError(f"timm/{self.model_name} cannot take images of {side} px: {error}") from error

    def _network(self, pretrained: bool | str = False) -> Any:
        option = "--cfg-options model.backbone.pretrained=DIR/model.safetensors"
        return create_backbone(self.model_name, pretrained=pretrained, folder_option=option, **self._options)

    def _stages(self) -> list[dict[str, Any]]:
        stages = getattr(self.timm_model, "feature_info", [])
        return getattr(stages, "info", stages)

    def _stages_with(self, strides: Sequence[int]) -> list[int]:
        last_with = {stage["reduction"]: index for index, stage in enumerate(self._stages())}
        if self.needs_size or not set(strides) <= set(last_with):
            raise InputError(
                f"timm/{self.model_name} gives no feature maps of strides {tuple(strides)} for images of any size: "
                "choose a convolutional network, such as timm/resnet50.a1_in1k"
            )
        return [last_with[stride] for stride in strides]

    def _first_layers(self, stages: int) -> list[nn.Module]:
        """All up to the end of that stage. All blocks of a plain transformer are of one stage."""
        ends = [stage["module"] for stage in self._stages() if stage["reduction"] <= 2 ** (stages + 1)]
        layers = {name.replace(".", "_"): layer for name, layer in self.timm_model.named_modules()}
        last = layers.get(ends[-1].replace(".", "_")) if ends and stages >= 0 else None
        if last is None:
            return []
        in_order = list(layers.values())
        return [*(layer for layer in in_order[: in_order.index(last)] if last not in layer.modules()), last]


def _by_channel(values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.float32).view(-1, 1, 1)
