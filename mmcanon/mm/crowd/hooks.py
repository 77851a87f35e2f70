"""Letting validation choose how sure of a head the model must be."""

from typing import Any

from mmengine.hooks import CheckpointHook, EMAHook, Hook
from mmengine.runner import Runner

from mmcanon.errors import InputError
from mmcanon.mm.engine import bare_model
from mmcanon.registry import HOOKS

from .metrics import CrowdMetric

__all__ = ["ThresholdHook"]


@HOOKS.register_module()
class ThresholdHook(Hook):
    """Validates at the score threshold with the least MAE, and stores that in the model and so in its checkpoints."""

    # After EMAHook has taken the averaged weights out of the model again, and before CheckpointHook saves the best.
    priority = 89
    _key: str | None = None

    def before_train(self, runner: Runner) -> None:
        model: Any = bare_model(runner)
        if model.threshold is not None:
            model.stored_threshold.fill_(model.threshold)
        if runner.val_loop is None or model.threshold is not None:
            return
        metric = next((metric for metric in runner.val_evaluator.metrics if isinstance(metric, CrowdMetric)), None)
        if metric is None:
            raise InputError("ThresholdHook needs mmcanon.CrowdMetric in val_evaluator")
        metric.picks_threshold = True
        self._key = f"{metric.prefix}/threshold"

    def after_val_epoch(self, runner: Runner, metrics: dict[str, Any] | None = None) -> None:
        if self._key is None or metrics is None:
            return
        model = bare_model(runner)
        model.get_buffer("stored_threshold").fill_(metrics[self._key])
        for average in (hook.ema_model for hook in runner.hooks if isinstance(hook, EMAHook)):  # which is what is saved
            for name, buffer in model.named_buffers():
                if name == "stored_threshold" or not average.update_buffers:
                    average.module.get_buffer(name).copy_(buffer)
        # The checkpoint of these weights was written before validation, with the threshold of older ones.
        for hook in runner.hooks:
            if isinstance(hook, CheckpointHook) and hook.last_ckpt is not None:
                step = runner.epoch if hook.by_epoch else runner.iter
                if hook.last_ckpt.endswith(hook.filename_tmpl.format(step)):
                    hook._save_checkpoint_with_step(runner, step, {"epoch": runner.epoch, "iter": runner.iter})
