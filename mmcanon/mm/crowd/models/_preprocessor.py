"""From what the loader collated to what P2PNet takes."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from mmengine.model import BaseDataPreprocessor
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.registry import MODELS


@MODELS.register_module()
class CrowdDataPreprocessor(BaseDataPreprocessor):
    """Makes one normalised batch of all the crops in training.

    Otherwise it gives a list of images as they were loaded. They may be huge, so the model normalises a tile at a time.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        mean: Sequence[float] = (123.675, 116.28, 103.53),
        std: Sequence[float] = (58.395, 57.12, 57.375),
        to_rgb: bool = True,
        non_blocking: bool = False,
    ) -> None:
        super().__init__(non_blocking)
        self.to_rgb = to_rgb
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1), persistent=False)

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        images = list(_leaves(self.cast_data(data["inputs"])))
        samples = list(_leaves(self.cast_data(data["data_samples"]))) if data.get("data_samples") else None
        if not training:
            return {"inputs": images, "data_samples": samples}
        if len({image.shape for image in images}) > 1:
            raise InputError("Training images must be of one size: add mmcanon.CrowdCrops to the pipeline")
        return {"inputs": self.normalise(torch.stack(images)), "data_samples": samples}

    def normalise(self, images: Tensor) -> Tensor:
        return ((images.flip(-3) if self.to_rgb else images) - self.mean) / self.std


def _leaves(nested: Any) -> Iterator[Any]:
    """Single images or samples. Collating nests both alike, so their order matches."""
    if isinstance(nested, list | tuple) or (isinstance(nested, Tensor) and nested.ndim > 3):
        for part in nested:
            yield from _leaves(part)
    else:
        yield nested
