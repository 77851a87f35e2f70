"""Classifying by the nearest training images."""

from collections.abc import Iterable

import torch
from lightly.utils.benchmarking import knn_predict
from torch import Tensor, nn
from torch.nn.functional import normalize

_TEMPERATURE = 0.07


class NearestNeighbours(nn.Module):
    """The `k` training images with the most similar features vote, weighted by that similarity, as in DINO.

    `count` is the number of images in `training`. With it, their features are written straight into one tensor.
    """

    @torch.no_grad()
    def __init__(
        self, backbone: nn.Module, training: Iterable[tuple[Tensor, Tensor]], classes: int, k: int, count: int
    ) -> None:
        super().__init__()
        self.backbone = backbone
        start = 0
        for images, labels in training:
            features, end = normalize(backbone(images)), start + len(images)
            if start == 0:
                self.bank = features.new_empty(count, features.shape[1]).T
                self.labels = labels.new_empty(count, device=features.device)
            self.bank[:, start:end], self.labels[start:end], start = features.T, labels, end
        self.classes = classes
        self.k = min(k, len(self.labels))

    def forward(self, images: Tensor) -> Tensor:
        """Minus each class's rank: Lightly gives the order of the classes, not their votes."""
        features = normalize(self.backbone(images))
        return -knn_predict(features, self.bank, self.labels, self.classes, self.k, _TEMPERATURE).argsort(dim=1)
