"""Keeping the threshold that validation chooses with the weights that it was chosen for."""

from typing import Any

from mmengine.hooks import CheckpointHook, EMAHook, Hook
from mmengine.runner import Runner

from mmcanon.errors import InputError
from mmcanon.registry import HOOKS

from ._access import bare_model


@HOOKS.register_module()
class ThresholdHook(Hook):
    """Has validation choose a counter's or a re-identification model's threshold, and stores it in the checkpoints.

    Each of the metric's figures goes into the model's buffer `stored_<figure>`, if it has one.
    """

    # After EMAHook has taken the averaged weights out of the model again, and before CheckpointHook saves the best.
    priority = 89
    _prefix: str | None = None

    def before_train(self, runner: Runner) -> None:
        model: Any = bare_model(runner)
        if model.threshold is not None:
            model.stored_threshold.fill_(model.threshold)
        if runner.val_loop is None or model.threshold is not None:
            return
        metric = next((metric for metric in runner.val_evaluator.metrics if hasattr(metric, "picks_threshold")), None)
        if metric is None:
            raise InputError(
                "ThresholdHook needs mmcanon.CrowdMetric or mmcanon.RankingMetric in val_evaluator. "
                "With another metric, take the hook out of custom_hooks"
            )
        metric.picks_threshold = True
        self._prefix = metric.prefix

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        for name, buffer in bare_model(runner).named_buffers(recurse=False):
            if name.startswith("stored_"):
                checkpoint["state_dict"][name] = buffer.cpu().clone()  # and not EMAHook's average of it

    def after_val_epoch(self, runner: Runner, metrics: dict[str, Any] | None = None) -> None:
        if self._prefix is None or metrics is None:
            return
        model = bare_model(runner)
        for name, buffer in model.named_buffers(recurse=False):
            if (figure := f"{self._prefix}/{name.removeprefix('stored_')}") in metrics:
                buffer.fill_(metrics[figure])
        for average in (hook.ema_model for hook in runner.hooks if isinstance(hook, EMAHook)):  # which is what is saved
            for name, buffer in model.named_buffers():
                if name.startswith("stored_") or not average.update_buffers:
                    average.module.get_buffer(name).copy_(buffer)
        # The checkpoint of these weights was written before validation, with the threshold of older ones.
        for hook in runner.hooks:
            if isinstance(hook, CheckpointHook) and hook.last_ckpt is not None:
                step = runner.epoch if hook.by_epoch else runner.iter
                if hook.last_ckpt.endswith(hook.filename_tmpl.format(step)):
                    hook._save_checkpoint_with_step(runner, step, {"epoch": runner.epoch, "iter": runner.iter})
