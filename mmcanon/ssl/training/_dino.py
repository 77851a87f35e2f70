"""DINO (Caron et al., 2021)."""

from typing import Any, ClassVar

import torch
from lightly.loss import DINOLoss
from lightly.models.modules import DINOProjectionHead
from lightly.models.utils import update_momentum
from lightly.utils.scheduler import cosine_schedule, linear_warmup_schedule
from torch import Tensor
from torch.nn.utils import clip_grad_norm_
from torch.optim import AdamW, Optimizer

from mmcanon.ssl._backbones import build_backbone, feature_count, is_vit
from mmcanon.ssl._settings import Pretraining
from mmcanon.ssl._transforms import MobiusDINOTransform
from mmcanon.ssl._view_options import STOCK_SIZE, build_views

from ._sinkhorn import SinkhornLoss
from ._task import Task, parameter_groups

_GLOBAL_VIEWS = 2
_STOCK_LOCAL_SIZE = 96
_FIRST_TEMPERATURE = 0.04
_TEMPERATURE_WARMUP_SHARE = 0.3
_WEIGHT_DECAY_GROWTH = 10
_LARGEST_GRADIENT = 3.0


class DINO(Task):
    """`backbone` and `head` are the teacher, which is what gets evaluated and exported."""

    DEFAULTS: ClassVar[dict[str, Any]] = {
        "backbone": "vit_small_patch16_224",
        "mobius_prob": 0.4,
        "lr": 5e-4,
        "weight_decay": 0.04,
        "temperature": 0.04,
        "output_dim": 65536,
        "head_batch_norm": False,
        "teacher_momentum": 0.996,
        "student_temperature": 0.1,
        "sinkhorn": False,
        "view_options": {"n_local_views": 8},
    }

    settings: Pretraining

    def __init__(self, settings: Pretraining) -> None:
        super().__init__()
        self.settings = settings
        self.backbone = build_backbone(settings)
        stochastic_depth = {"drop_path_rate": 0.1} if is_vit(settings.backbone) else {}
        self.student_backbone = build_backbone(settings, **stochastic_depth)
        local_size = 8 * max(round(settings.size * _STOCK_LOCAL_SIZE / STOCK_SIZE / 8), 1)
        self.transform, sizes = build_views(
            MobiusDINOTransform, settings, "global_crop_size", local_crop_size=local_size
        )
        (features,) = {feature_count(self.backbone, size) for size in set(sizes)}
        self.head, self.student_head = (
            DINOProjectionHead(features, **settings.head, freeze_last_layer=1) for _ in range(2)
        )
        for student, teacher in self._pairs():
            student.load_state_dict(teacher.state_dict())
            teacher.requires_grad_(False)
        temperature = settings.student_temperature or self.DEFAULTS["student_temperature"]
        self.criterion = (
            SinkhornLoss(temperature) if settings.sinkhorn else DINOLoss(settings.output_dim, student_temp=temperature)
        )

    @property
    def backbones(self) -> list[torch.nn.Module]:
        return [self.backbone, self.student_backbone]

    def training_step(self, batch: tuple[list[Tensor], Tensor]) -> Tensor:
        views = batch[0]
        crops = [torch.cat(group) for group in (views[:_GLOBAL_VIEWS], views[_GLOBAL_VIEWS:]) if group]
        with torch.no_grad():
            features = self.backbone(crops[0])
            targets = self.head(features)
        outputs = self.student_head(torch.cat([self.student_backbone(group) for group in crops]))
        with self.full_precision():
            by_view = targets.float().chunk(_GLOBAL_VIEWS), outputs.float().chunk(len(views))
            loss = self.criterion(*by_view, teacher_temp=self.teacher_temperature)
        self.report(loss, features)
        return loss

    @property
    def teacher_temperature(self) -> float:
        last = self.settings.temperature
        warmup = int(_TEMPERATURE_WARMUP_SHARE * self.steps)
        return linear_warmup_schedule(self.step, warmup, min(_FIRST_TEMPERATURE, last), last)

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        # Balanced over outputs that stay in their random directions, the features must spread out.
        self.student_head.cancel_last_layer_gradients(0 if self.settings.sinkhorn else self.current_epoch)
        for parameter in self.parameters():
            if parameter.grad is not None:
                clip_grad_norm_(parameter, _LARGEST_GRADIENT)  # each tensor alone, as the reference does
        first = self.settings.weight_decay
        weight_decay = cosine_schedule(self.step, self.steps, first, _WEIGHT_DECAY_GROWTH * first)
        for group in optimizer.param_groups:
            if group["name"] == "decayed":
                group["weight_decay"] = weight_decay

    def on_train_batch_end(self, *_: Any) -> None:
        momentum = cosine_schedule(self.step, self.steps + 1, self.settings.teacher_momentum, 1)
        with torch.no_grad():
            for student, teacher in self._pairs():
                update_momentum(student, teacher, momentum)

    def configure_optimizers(self) -> AdamW:
        groups = parameter_groups(self.student_backbone, self.student_head, self.settings)
        return AdamW(groups, self.peak_lr)

    def _pairs(self) -> list[tuple[torch.nn.Module, torch.nn.Module]]:
        return [(self.student_backbone, self.backbone), (self.student_head, self.head)]
