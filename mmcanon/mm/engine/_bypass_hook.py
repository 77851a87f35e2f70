"""Does the canonicalizer help? Validation without it says."""

import copy
import re
from typing import Any

import torch
from mmengine.evaluator import DumpResults, Evaluator
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.runner.amp import autocast

from mmcanon.mm.models import CanonClassifier
from mmcanon.registry import HOOKS

from ._access import bare_model

_SCORES = re.compile(r"accuracy|top\d|mAP|f1|precision|recall")


@HOOKS.register_module()
class BypassHook(Hook):
    """Also validates a `CanonClassifier` on the images as they come, and logs each metric as `bypassed/<name>`.

    Args:
        tolerance: Warn when a score, such as accuracy or mAP, is this many points higher without the canonicalizer.
    """

    def __init__(self, tolerance: float = 1.0) -> None:
        self.tolerance = tolerance
        self._evaluator: Evaluator | None = None

    def before_val_epoch(self, runner: Runner) -> None:
        if isinstance(bare_model(runner), CanonClassifier):
            self._evaluator = copy.deepcopy(runner.val_evaluator)
            self._evaluator.metrics = [m for m in self._evaluator.metrics if not isinstance(m, DumpResults)]

    def after_val_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if self._evaluator is None:
            return
        model: Any = bare_model(runner)
        # Predicting writes into the samples, which other hooks still read.
        batch = {**data_batch, "data_samples": copy.deepcopy(data_batch["data_samples"])}
        with model.bypassed(), torch.no_grad(), autocast(enabled=getattr(runner.val_loop, "fp16", False)):
            self._evaluator.process(model.val_step(batch), batch)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, Any] | None = None) -> None:
        evaluator, self._evaluator = self._evaluator, None
        if evaluator is None or metrics is None:
            return
        gains = {}
        for name, value in evaluator.evaluate(len(runner.val_dataloader.dataset)).items():
            if not isinstance(value, int | float):
                continue
            metrics[f"bypassed/{name}"] = value
            runner.message_hub.update_scalar(f"val/bypassed/{name}", value)
            if _SCORES.search(name):
                gains[name] = value - metrics[name]
        if gains and gains[name := max(gains, key=gains.__getitem__)] > self.tolerance:
            runner.logger.warning(
                f"The canonicalizer hurts after epoch {runner.epoch}: {name} is {metrics[name]:.1f} with it and "
                f"{metrics[f'bypassed/{name}']:.1f} without. If that lasts, train longer, raise prior_weight or try "
                "another scorer."
            )
