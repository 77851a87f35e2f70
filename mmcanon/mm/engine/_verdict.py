"""Judging a canonicalizer: whether it found a common pose, and whether the classifier is better with it."""

import copy
import logging
import re
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import master_only
from mmengine.evaluator import DumpResults, Evaluator
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.runner.amp import autocast
from torch import Tensor
from torch.utils.data import DataLoader

from mmcanon.canon import Fit, Verdict, Wording, advise, judge
from mmcanon.files import write_json
from mmcanon.mm.models import CanonClassifier
from mmcanon.registry import HOOKS

from ._access import bare_model

_FORMAT_VERSION = 1
_INFO = "pose_verdict"
_UPRIGHT = "pose_upright"
WORDING = Wording(
    feature_scorer="the recipe canon/folder_photos, or mmcanon.FeatureScorer in your config",
    anchors="BootstrapHook(poses=...)",
    upright="BootstrapHook(upright='{}')",
)
_SCORES = re.compile(r"accuracy|top\d|mAP|f1|precision|recall")


@HOOKS.register_module()
class VerdictHook(Hook):
    """After training, logs whether a common pose was found, and writes that to `verdict.json` in the work folder.

    Args:
        images: How many validation images to judge by, at most.
    """

    def __init__(self, images: int = 500) -> None:
        self.images = images
        self.verdict: Verdict | None = None

    @master_only
    def after_train(self, runner: Runner) -> None:
        model = bare_model(runner)
        if not isinstance(model, CanonClassifier):
            return
        if (fitted := runner.message_hub.get_info(_INFO)) is not None:
            verdict = Verdict(**fitted)
        elif runner.val_loop is None:
            verdict = Verdict(None, "there are no validation images")
        else:
            verdict = judge(model.canonicalizer, self._batches(model, runner.val_dataloader))
        self.verdict = verdict
        _record(runner, verdict)

    def _batches(self, model: CanonClassifier, like: DataLoader) -> Iterator[Tensor]:
        picks = np.random.default_rng(0).permutation(len(like.dataset))[: self.images].tolist()  # type: ignore[arg-type]
        for batch in DataLoader(like.dataset, like.batch_size or 1, sampler=picks, collate_fn=like.collate_fn):
            yield model.data_preprocessor(batch, training=False)["inputs"]


def record_fit(runner: Runner, fit: Fit) -> None:
    """Its verdict stands for the rest of the run, also after resuming."""
    runner.message_hub.update_info_dict({_INFO: asdict(fit.verdict), _UPRIGHT: fit.upright})
    _record(runner, fit.verdict)


def _record(runner: Runner, verdict: Verdict) -> None:
    level = logging.WARNING if verdict.found is False else logging.INFO
    runner.logger.log(level, f"{verdict} {_advice(runner, verdict)}".strip())
    write_json(Path(runner.work_dir, "verdict.json"), {"version": _FORMAT_VERSION, **asdict(verdict)})


def last_verdict(runner: Runner) -> tuple[Verdict, str] | None:
    """After training, the verdict and any advice that goes with it."""
    verdict = next((hook.verdict for hook in runner.hooks if isinstance(hook, VerdictHook)), None)
    if verdict is None:
        return None
    return verdict, _advice(runner, verdict)


def _advice(runner: Runner, verdict: Verdict) -> str:
    model: Any = bare_model(runner)
    return advise(verdict, model.canonicalizer.scorer, runner.message_hub.get_info(_UPRIGHT), WORDING)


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
