"""SimCLR and DINO as Lightning modules, with their views and optimisers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import torch
from lightly.loss import DINOLoss, NTXentLoss
from lightly.loss.swav_loss import sinkhorn
from lightly.models.modules import DINOProjectionHead, SimCLRProjectionHead
from lightly.models.utils import get_weight_decay_parameters, update_momentum
from lightly.utils.lars import LARS
from lightly.utils.scheduler import cosine_schedule, linear_warmup_schedule
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils import clip_grad_norm_
from torch.optim import AdamW, Optimizer

from mmcanon.errors import InputError
from mmcanon.ssl._backbones import build_backbone, feature_count, is_vit
from mmcanon.ssl._settings import Pretraining
from mmcanon.ssl._transforms import MobiusDINOTransform, MobiusSimCLRTransform

from ._task import Task

_STOCK_SIZE = 224
_STOCK_SIGMAS = (0.1, 2.0)
_PRETRAINED_LR_SHARE = 0.02

# DINO's
_GLOBAL_VIEWS = 2
_STOCK_LOCAL_SIZE = 96
_FIRST_TEMPERATURE = 0.04
_TEMPERATURE_WARMUP_SHARE = 0.3
_WEIGHT_DECAY_GROWTH = 10
_LARGEST_GRADIENT = 3.0
# SwAV's three do not balance sharp targets, and the network then learns to send most images to one output.
_SINKHORN_ITERATIONS = 60


class SimCLR(Task):
    """Chen et al., 2020."""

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
        super().__init__(settings)
        self.backbone = build_backbone(settings)
        features = feature_count(self.backbone, settings.size)
        self.head = SimCLRProjectionHead(features, **settings.head)
        self.criterion = NTXentLoss(settings.temperature, gather_distributed=True)
        self.transform, _ = build_views(MobiusSimCLRTransform, settings, "input_size")

    @property
    def backbones(self) -> list[nn.Module]:
        return [self.backbone]

    def training_step(self, batch: tuple[list[Tensor], Tensor]) -> Tensor:
        features = self.backbone(torch.cat(batch[0]))
        projections = self.head(features)
        with self.full_precision():
            loss = self.criterion(*projections.float().chunk(2))
        self.report(loss, features)
        return loss

    def configure_optimizers(self) -> LARS:
        groups = _parameter_groups(self.backbone, self.head, self.settings)
        return LARS(groups, self.peak_lr, momentum=0.9)


class DINO(Task):
    """Caron et al., 2021. `backbone` and `head` are the teacher, which is what gets evaluated and exported."""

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
        super().__init__(settings)
        self.backbone = build_backbone(settings)
        stochastic_depth = {"drop_path_rate": 0.1} if is_vit(settings.backbone) else {}
        self.student_backbone = build_backbone(settings, **stochastic_depth)
        local_size = 8 * max(round(settings.size * _STOCK_LOCAL_SIZE / _STOCK_SIZE / 8), 1)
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
    def backbones(self) -> list[nn.Module]:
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
        groups = _parameter_groups(self.student_backbone, self.student_head, self.settings)
        return AdamW(groups, self.peak_lr)

    def _pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.student_backbone, self.backbone), (self.student_head, self.head)]


class SinkhornLoss(nn.Module):
    """Lightly's `DINOLoss` with the balanced targets of SwAV (Caron et al., 2020), as DINOv2 uses them.

    The teacher's targets use all outputs equally within each batch. A running centre lets a young network sort all
    images into a few groups, which a short run never recovers from.
    """

    def __init__(self, student_temp: float) -> None:
        super().__init__()
        self.student_temp = student_temp

    def forward(self, teacher_out: Sequence[Tensor], student_out: Sequence[Tensor], teacher_temp: float) -> Tensor:
        # Lightly takes exp(score / temperature) as it is, which float32 cannot hold. Apple's GPU has no float64.
        scores = torch.cat(list(teacher_out))
        wide = (scores.cpu() if scores.is_mps else scores).double()
        targets = sinkhorn(wide, _SINKHORN_ITERATIONS, teacher_temp, gather_distributed=True).float().to(scores.device)
        guesses = [(scores / self.student_temp).log_softmax(dim=1) for scores in student_out]
        losses = [
            -(target * guess).sum(dim=1).mean()
            for seen, target in enumerate(targets.chunk(len(teacher_out)))
            for view, guess in enumerate(guesses)
            if view != seen
        ]
        return torch.stack(losses).mean()


def build_views(
    kind: Callable[..., Any], settings: Pretraining, size_argument: str, **defaults: Any
) -> tuple[Callable[..., Any], list[int]]:
    """The transform and each view's size. `defaults` are Lightly's arguments, and give way to the user's."""
    fixed = {size_argument: settings.size, **settings.mobius}
    # Probes and exported backbones rely on the stock normalisation.
    if taken := sorted(settings.view_options.keys() & {*fixed, "normalize"}):
        raise InputError(f"--view-options cannot set {taken[0]}")
    # Lightly's blur is in pixels, and would wipe out a small view.
    defaults["sigmas"] = tuple(sigma * settings.size / _STOCK_SIZE for sigma in _STOCK_SIGMAS)
    try:
        transform = kind(**fixed, **(defaults | settings.view_options))
        views = transform(Image.new("RGB", (settings.size, settings.size)))
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot make views with --view-options {settings.view_options}: {error}") from error
    return transform, [view.shape[-1] for view in views]


def _parameter_groups(backbone: nn.Module, head: nn.Module, settings: Pretraining) -> list[dict[str, Any]]:
    """Pretrained weights move slowly, or the first steps of a random head would undo what they know."""
    if settings.init is None:
        return _by_decay([backbone, head], settings.weight_decay)
    slow = [group | {"lr_share": _PRETRAINED_LR_SHARE} for group in _by_decay([backbone], settings.weight_decay)]
    return [*_by_decay([head], settings.weight_decay), *slow]


def _by_decay(modules: Iterable[nn.Module], weight_decay: float) -> list[dict[str, Any]]:
    """Biases and norm layers get no weight decay, which in Lightly's LARS also means no rescaling."""
    decayed, spared = get_weight_decay_parameters(modules)
    return [
        {"name": "decayed", "params": decayed, "weight_decay": weight_decay},
        {"name": "spared", "params": spared, "weight_decay": 0.0},
    ]
