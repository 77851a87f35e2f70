"""The one augmentation that both images of a pair share."""

from typing import Any

import numpy as np
import torch
from mmpretrain.models import ClsDataPreprocessor

from mmcanon.errors import InputError
from mmcanon.geometry import Warp
from mmcanon.registry import MODELS


@MODELS.register_module()
class PairPreprocessor(ClsDataPreprocessor):
    """`ClsDataPreprocessor` that in training mirrors both images of a pair or neither, with any `gt_keypoints`.

    Flips of their own would hide what tells people apart, such as the side on which they carry a bag.
    """

    def __init__(self, flip_prob: float = 0.5, **kwargs: Any) -> None:
        if not 0 <= flip_prob <= 1:
            raise InputError(f"PairPreprocessor: flip_prob must lie in [0, 1], not {flip_prob}")
        super().__init__(**kwargs)
        self.flip_prob = flip_prob

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        batch = super().forward(data, training)
        if not training:
            return batch
        images = batch["inputs"]
        is_flipped = (torch.rand(len(images)) < self.flip_prob)[torch.arange(len(images)) // 2]
        batch["inputs"] = torch.where(is_flipped.to(images.device).view(-1, 1, 1, 1), images.flip(-1), images)
        for sample, flips in zip(batch["data_samples"], is_flipped.tolist(), strict=True):
            if flips and "gt_keypoints" in sample:
                flip = Warp.flip(images.shape[-2:])
                labels = flip.warp_labels(keypoints=sample.gt_keypoints, flip_indices=sample.get("flip_indices"))
                sample.gt_keypoints = np.asarray(labels.keypoints, np.float32)
        return batch
