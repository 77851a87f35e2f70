"""An MM classifier as a module that takes the images of its test pipeline, alone or behind a canonicalizer."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from mmcanon.canon import Canonicalized, Canonicalizer
from mmcanon.errors import InputError
from mmcanon.evaluation import Prediction
from mmcanon.geometry import Pose


class PackedClassifier(nn.Module):
    """With `reverses_channels`, it takes RGB for a pipeline that packs BGR."""

    def __init__(self, model: Any, reverses_channels: bool = False) -> None:
        super().__init__()
        self.model = model
        self.reverses_channels = reverses_channels

    def forward(self, images: Tensor) -> Prediction:
        samples = self.model.test_step({"inputs": images.flip(1) if self.reverses_channels else images})
        if "pred_score" not in samples[0]:
            raise InputError(f"This command needs a classifier, which {type(self.model).__name__} is not")
        scores = torch.stack([sample.pred_score for sample in samples])
        if "pred_pose" not in samples[0]:
            return Prediction(scores)
        return Prediction(scores, Pose.cat([sample.pred_pose for sample in samples]))


def with_canonicalizer(
    canonicalizer: Canonicalizer, model: Any, turns: int | None, holds_bgr: bool
) -> Callable[[Tensor], Prediction]:
    """Files load as BGR, but datasets that hold pixels hold RGB."""
    if hasattr(model, "canonicalizer"):
        raise InputError("This model has a canonicalizer of its own: leave out --canonicalizer")
    wrapped = Canonicalized(PackedClassifier(model, holds_bgr), canonicalizer, turns, mean=0, std=1 / 255)

    def predict(images: Tensor) -> Prediction:
        if images.dtype != torch.uint8:
            raise InputError(f"--canonicalizer needs a test pipeline that packs bytes, not {images.dtype}")
        images = images.to(wrapped.canonicalizer.fill.device).float()
        prediction, pose = wrapped.with_poses(images.flip(1) if holds_bgr else images)
        return Prediction(prediction.scores, pose)

    return predict
