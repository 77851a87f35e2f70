"""Möbius perspective distortion on the training device."""

from typing import Any

from mmpretrain.models import ClsDataPreprocessor
from torch import Tensor

from mmcanon.registry import MODELS
from mmcanon.vision import RandomBatchMobius


@MODELS.register_module()
class MobiusDataPreprocessor(ClsDataPreprocessor):
    """`ClsDataPreprocessor` that first distorts each training image: before normalisation, so the fill is black.

    Args:
        mobius: `prob`, and the other options of `mmcanon.vision.RandomBatchMobius`.
    """

    def __init__(self, mobius: dict[str, Any] | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.mobius = RandomBatchMobius(
            **{"p" if key == "prob" else key: value for key, value in (mobius or {}).items()}
        )

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        if training:
            inputs = self.cast_data(data["inputs"])
            if isinstance(inputs, Tensor):
                inputs = self.mobius(inputs.float())
            else:
                inputs = [self.mobius(image[None].float())[0] for image in inputs]
            data = {**data, "inputs": inputs}
        return super().forward(data, training)
