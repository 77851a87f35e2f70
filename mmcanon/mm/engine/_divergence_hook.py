"""Stopping a run whose numbers are no longer finite, while its checkpoints are still good."""

import math
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmcanon.errors import InputError
from mmcanon.registry import HOOKS

from ._access import bare_model

_OVERFLOWS_IN_A_ROW = 20


@HOOKS.register_module()
class DivergenceHook(Hook):
    """Stops training at a loss that is NaN or infinite, and never lets such weights be saved.

    In mixed precision the gradient scaler skips such a step, so only twenty in a row stop the run.
    """

    priority = "ABOVE_NORMAL"  # ahead of the hooks that use or save the weights
    _overflows = 0

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        loss = float(torch.as_tensor((outputs or {}).get("loss", 0)).detach().sum())
        self._overflows = 0 if math.isfinite(loss) else self._overflows + 1
        scaler = getattr(runner.optim_wrapper, "loss_scaler", None)
        if self._overflows >= (_OVERFLOWS_IN_A_ROW if scaler is not None and scaler.is_enabled() else 1):
            raise _diverged(runner, f"the loss became {loss}")

    def after_train_epoch(self, runner: Runner) -> None:
        require_finite_weights(runner)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        require_finite_weights(runner)


def require_finite_weights(runner: Runner) -> None:
    model = bare_model(runner)
    # Other buffers may hold infinities on purpose, as an attention mask does.
    statistics = ((name, value) for name, value in model.named_buffers() if "running_" in name)
    for name, value in (*model.named_parameters(), *statistics):
        if not value.isfinite().all():
            raise _diverged(runner, f"{name} is no longer finite")


def _diverged(runner: Runner, sign: str) -> InputError:
    return InputError(
        f"Training diverged in epoch {runner.epoch + 1}, at step {runner.iter + 1}: {sign}. The checkpoints in "
        f"{runner.work_dir} are from before that. Try a lower learning rate, or optim_wrapper.clip_grad"
    )
