"""Picking, from a validation, the images that a report shows."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from mmcanon.mm.inference import as_picture, caption
from mmcanon.mm.tasks import SHOWN, short_name, task_of
from mmcanon.reports import Gallery, Panel


class Examples:
    """Watches one validation of `total` images, for the task's mistakes and for any canonicalizer's poses."""

    def __init__(self, model: nn.Module, classes: Sequence[str], total: int) -> None:
        self.mistakes = task_of(model).mistakes(model, classes)
        self.degrees: list[float] = []
        self._model, self._stride = model, -(-total // SHOWN)
        self._posed: list[Panel] = []

    def add(self, images: Sequence[Tensor], samples: Sequence[Any]) -> None:
        for image, sample in zip(images, samples, strict=True):
            self.mistakes.add(sample, partial(self._picture, image))
            if (pose := sample.get("pred_pose")) is None:
                continue
            if len(self.degrees) % self._stride == 0:
                before, text = self._picture(image), f"{caption(pose)}, confidence {sample.pose_confidence:.2f}"
                after = pose.inverse().warp_image(before)
                self._posed.append(Panel(before, text, beside=[after], path=short_name(sample)))
            self.degrees.append(pose.degrees.item())

    def poses(self) -> Gallery | None:
        note = "Each pair shows a validation image as it came, and as the canonicalizer turned it for the classifier."
        return Gallery(note, self._posed) if self._posed else None

    def _picture(self, image: Tensor) -> np.ndarray:
        return np.ascontiguousarray(as_picture(image, self._model))
