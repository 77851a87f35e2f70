"""Möbius views and camera tilts on the training device."""

from typing import Any

from mmpretrain.models import ClsDataPreprocessor
from torch import Tensor, nn

from mmcanon.errors import InputError
from mmcanon.registry import MODELS
from mmcanon.vision import RandomBatchHomography, RandomBatchMobius

_PLACED_LABELS = ("gt_bboxes", "gt_instances", "gt_points", "gt_sem_seg")


class _DistortingPreprocessor(ClsDataPreprocessor):
    distort: nn.Module

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        return super().forward(self._distorted(data) if training else data, training)

    def _distorted(self, data: dict[str, Any]) -> dict[str, Any]:
        samples = data.get("data_samples") or ()
        if placed := [key for sample in samples[:1] for key in _PLACED_LABELS if key in sample]:
            raise InputError(f"{type(self).__name__} cannot move {placed[0]}: distort in the pipeline instead")
        inputs = self.cast_data(data["inputs"])
        if isinstance(inputs, Tensor):
            return {**data, "inputs": self.distort(inputs.float())}
        return {**data, "inputs": [self.distort(image[None].float())[0] for image in inputs]}


@MODELS.register_module()
class MobiusDataPreprocessor(_DistortingPreprocessor):
    """`ClsDataPreprocessor` that first distorts each training image: before normalisation, so the fill is black.

    Args:
        mobius: `prob`, and the other options of `mmcanon.vision.RandomBatchMobius`.
    """

    def __init__(self, mobius: dict[str, Any] | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.distort = RandomBatchMobius(**_with_p(mobius))


@MODELS.register_module()
class HomographyDataPreprocessor(_DistortingPreprocessor):
    """`MobiusDataPreprocessor` with a camera's tilt.

    Args:
        homography: `prob`, and the other options of `mmcanon.vision.RandomBatchHomography`.
    """

    def __init__(self, homography: dict[str, Any] | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.distort = RandomBatchHomography(**_with_p(homography))


def _with_p(options: dict[str, Any] | None) -> dict[str, Any]:
    return {"p" if key == "prob" else key: value for key, value in (options or {}).items()}
