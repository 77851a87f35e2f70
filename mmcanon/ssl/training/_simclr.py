"""SimCLR (Chen et al., 2020)."""

from typing import Any, ClassVar

import torch
from lightly.loss import NTXentLoss
from lightly.models.modules import SimCLRProjectionHead
from lightly.utils.lars import LARS
from torch import Tensor

from mmcanon.ssl._backbones import build_backbone, feature_count
from mmcanon.ssl._settings import Pretraining
from mmcanon.ssl._transforms import MobiusSimCLRTransform
from mmcanon.ssl._view_options import build_views

from ._task import Task, parameter_groups


class SimCLR(Task):
    DEFAULTS: ClassVar[dict[str, Any]] = {
        "backbone": "resnet50",
        "mobius_prob": 0.8,
        "lr": 0.3,
        "weight_decay": 1e-6,
        "temperature": 0.1,
        "output_dim": 128,
    }

    settings: Pretraining

    def __init__(self, settings: Pretraining) -> None:
        super().__init__()
        self.settings = settings
        self.backbone = build_backbone(settings)
        features = feature_count(self.backbone, settings.size)
        self.head = SimCLRProjectionHead(features, **settings.head)
        self.criterion = NTXentLoss(settings.temperature, gather_distributed=True)
        self.transform, _ = build_views(MobiusSimCLRTransform, settings, "input_size")

    @property
    def backbones(self) -> list[torch.nn.Module]:
        return [self.backbone]

    def training_step(self, batch: tuple[list[Tensor], Tensor]) -> Tensor:
        features = self.backbone(torch.cat(batch[0]))
        projections = self.head(features)
        with self.full_precision():
            loss = self.criterion(*projections.float().chunk(2))
        self.report(loss, features)
        return loss

    def configure_optimizers(self) -> LARS:
        groups = parameter_groups(self.backbone, self.head, self.settings)
        return LARS(groups, self.peak_lr, momentum=0.9)
