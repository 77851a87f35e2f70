"""Saying at the end of training whether the canonicalizer found a common pose."""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor
from torch.utils.data import DataLoader

from mmcanon.canon import FeatureScorer, Verdict, judge
from mmcanon.files import write_json
from mmcanon.mm.models import CanonClassifier
from mmcanon.registry import HOOKS

from ._access import bare_model

_FORMAT_VERSION = 1
_INFO = "pose_verdict"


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
        record_verdict(runner, verdict, keep=False)

    def _batches(self, model: CanonClassifier, like: DataLoader) -> Iterator[Tensor]:
        picks = np.random.default_rng(0).permutation(len(like.dataset))[: self.images].tolist()  # type: ignore[arg-type]
        for batch in DataLoader(like.dataset, like.batch_size or 1, sampler=picks, collate_fn=like.collate_fn):
            yield model.data_preprocessor(batch, training=False)["inputs"]


def record_verdict(runner: Runner, verdict: Verdict, keep: bool = True) -> None:
    """With `keep`, it stands for the rest of the run, also after resuming."""
    if keep:
        runner.message_hub.update_info(_INFO, asdict(verdict))
    has_failed = verdict.found is False
    advice = f" {_advice(runner)}" if has_failed else ""
    runner.logger.log(logging.WARNING if has_failed else logging.INFO, f"{verdict}{advice}")
    write_json(Path(runner.work_dir, "verdict.json"), {"version": _FORMAT_VERSION, **asdict(verdict)})


def last_verdict(runner: Runner) -> tuple[Verdict, str] | None:
    """After training, the verdict and any advice that goes with it."""
    verdict = next((hook.verdict for hook in runner.hooks if isinstance(hook, VerdictHook)), None)
    if verdict is None:
        return None
    return verdict, _advice(runner) if verdict.found is False else ""


def _advice(runner: Runner) -> str:
    model: Any = bare_model(runner)
    if isinstance(model.canonicalizer.scorer, FeatureScorer):
        return (
            "Give the angles of a few images as BootstrapHook(poses=...), set its upright to 'photo' or 'subject', "
            "or train with rotation augmentation and no canonicalizer."
        )
    return "For ordinary photos, train canon/folder_photos, or put mmcanon.FeatureScorer in your config."
