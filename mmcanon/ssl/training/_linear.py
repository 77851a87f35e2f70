"""The linear protocol: one layer is trained on the features of a frozen backbone."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.optim import SGD
from torchvision.transforms import v2

from mmcanon.errors import InputError
from mmcanon.ssl._backbones import feature_count, weights_digest
from mmcanon.ssl._settings import Training
from mmcanon.ssl._view import DistortedView

from ._loading import normalised
from ._task import Task


@dataclass(frozen=True, kw_only=True)
class LinearTraining(Training):
    min_scale: float = 0.08

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.min_scale <= 1:
            raise InputError(f"--min-scale must be above 0 and at most 1, not {self.min_scale}")


class LinearProbe(Task):
    COMMAND = "probe"
    DEFAULTS: ClassVar[dict[str, Any]] = {"lr": 0.1, "batch_size": 256, "mobius_prob": 0.8}

    def __init__(self, backbone: nn.Module, classes: list[str], settings: LinearTraining) -> None:
        super().__init__()
        self.settings = settings
        self.backbone = backbone.eval().requires_grad_(False)
        features = feature_count(backbone, settings.size)
        layer = nn.Linear(features, len(classes))
        for parameter in layer.parameters():
            nn.init.zeros_(parameter)
        # Standardised features let one learning rate serve every backbone, and the whole is still linear.
        self.head = nn.Sequential(nn.BatchNorm1d(features, affine=False), layer)
        view = normalised(v2.RandomResizedCrop(settings.size, (settings.min_scale, 1)), v2.RandomHorizontalFlip())
        options = {name.removeprefix("mobius_"): value for name, value in settings.mobius.items()}
        self.transform = DistortedView(view, options.pop("prob"), **options)
        self._subject = {"classes": classes, "backbone": weights_digest(backbone)}

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.backbone(images))

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        images, labels = batch
        features = self.backbone(images)
        loss = cross_entropy(self.head(features), labels)
        self.report(loss, features)
        return loss

    def configure_optimizers(self) -> SGD:
        return SGD(self.head.parameters(), self.peak_lr, momentum=0.9)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["subject"] = self._subject

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["subject"] != self._subject:
            raise InputError("The probe to resume was trained on another backbone or other classes")
