"""Classifying by the nearest training images."""

from collections.abc import Iterable

import torch
from lightly.utils.benchmarking import knn_predict
from torch import Tensor, nn
from torch.nn.functional import normalize

_TEMPERATURE = 0.07


class NearestNeighbours(nn.Module):
    """The `k` training images with the most similar features vote, weighted by that similarity, as in DINO."""

    @torch.no_grad()
    def __init__(self, backbone: nn.Module, training: Iterable[tuple[Tensor, Tensor]], classes: int, k: int) -> None:
        super().__init__()
        self.backbone = backbone
        features, labels = zip(*((normalize(backbone(images)), labels) for images, labels in training), strict=True)
        self.bank = torch.cat(features).T
        self.labels = torch.cat(labels).to(self.bank.device)
        self.classes = classes
        self.k = min(k, len(self.labels))

    def forward(self, images: Tensor) -> Tensor:
        """Minus each class's rank: Lightly gives the order of the classes, not their votes."""
        features = normalize(self.backbone(images))
        return -knn_predict(features, self.bank, self.labels, self.classes, self.k, _TEMPERATURE).argsort(dim=1)
