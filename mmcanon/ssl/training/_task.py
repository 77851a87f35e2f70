"""What SimCLR, DINO and the linear probe share as Lightning modules."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from lightly.utils.debug import std_of_l2_normalized
from lightly.utils.scheduler import cosine_warmup_schedule
from pytorch_lightning import LightningModule
from torch import Tensor

from mmcanon.ssl._backbones import add_metadata
from mmcanon.ssl._settings import Training

from ._loading import seed_of

_REFERENCE_BATCH = 256
_WARMUP_SHARE = 0.1
_FINAL_LR_SHARE = 0.001


class Task(LightningModule):
    """Every schedule is a function of the step, so a checkpoint needs no state for them."""

    COMMAND: ClassVar[str] = "pretrain"

    transform: Callable[..., Any]  # from a PIL image to what a training step takes
    step: int
    steps: int

    def __init__(self, settings: Training) -> None:
        super().__init__()
        self.settings = settings

    @property
    def peak_lr(self) -> float:
        return self.settings.lr * self.settings.batch_size / _REFERENCE_BATCH

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        batches = int(self.trainer.num_training_batches)
        self.step, self.steps = self.current_epoch * batches + batch_idx, self.settings.epochs * batches
        torch.manual_seed(seed_of(self.settings.seed, self.step, self.global_rank, 1))  # for stochastic depth
        warmup = int(_WARMUP_SHARE * self.steps)
        # One step more, so that the last one, or the only one, still learns.
        share = cosine_warmup_schedule(self.step, self.steps + 1, 1, _FINAL_LR_SHARE, warmup, warmup_start_value=0)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = share * self.peak_lr * group.get("lr_share", 1)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        add_metadata(checkpoint, self.COMMAND, self.settings)

    def report(self, loss: Tensor, features: Tensor) -> None:
        """The spread is 0 if all images get one direction, and 1 if their features fill the sphere evenly."""
        spread = std_of_l2_normalized(features.detach().float()) * features.shape[1] ** 0.5
        self.log("step loss", loss, prog_bar=True, batch_size=1)
        self.log_dict({"loss": loss, "spread": spread}, on_step=False, on_epoch=True, sync_dist=True, batch_size=1)

    def full_precision(self) -> torch.autocast:
        """For losses: dividing by a small temperature magnifies the rounding of 16-bit numbers."""
        return torch.autocast(self.device.type, enabled=False)
