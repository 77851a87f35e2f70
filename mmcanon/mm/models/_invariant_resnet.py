"""A backbone that needs no canonicalizer, as a baseline for those that have one."""

from typing import Any

import torch
from mmengine.model import BaseModule
from torch import Tensor

from mmcanon.canon.scorers import float32_on_cpu, group_body, round_view
from mmcanon.geometry import disc
from mmcanon.registry import MODELS


@MODELS.register_module()
class InvariantResNet(BaseModule):
    """`GroupResNet`'s body, pooled over its `order` turns. It gives (n, 8 * `width`) features, so it needs no neck.

    Like a scorer, it shrinks each image to `input_size` and looks at the centred disc.
    """

    _disc: Tensor

    def __init__(
        self,
        order: int = 4,
        width: int = 16,
        input_size: int = 65,
        in_channels: int = 3,
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.order = order
        self.body = group_body(order, width, input_size, in_channels)
        self.register_buffer("_disc", torch.from_numpy(disc((input_size, input_size))), persistent=False)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        with float32_on_cpu():
            return (self.body(round_view(images, self._disc)).unflatten(1, (self.order, -1)).amax(dim=1),)
