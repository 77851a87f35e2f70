"""Getting a run's canonicalizer: loading, fitting or training it, and saving it with the run's options."""

import pickle
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import torch
from rich.progress import Progress

from mmcanon.canon import Canonicalizer, FeatureScorer, Fit, PoseRow
from mmcanon.errors import InputError
from mmcanon.files import atomic_file

from ._features import fit_features
from ._results import Results, Settings
from ._thumbnails import Thumbnails
from ._training import Training


def load_canonicalizer(file: Path, settings: Settings) -> Canonicalizer:
    canonicalizer = Canonicalizer.load(file, backbone=settings.backbone)
    if settings.centre:
        if not isinstance(canonicalizer.scorer, FeatureScorer):
            raise InputError(
                f"--centre needs a FeatureScorer, and {file} holds a {type(canonicalizer.scorer).__name__}"
            )
        canonicalizer.scorer.locates = True
    return _with_options(canonicalizer, settings)


def fit_canonicalizer(
    scorer: FeatureScorer,
    photos: Thumbnails,
    known: Mapping[int, PoseRow],
    settings: Settings,
    results: Results,
    progress: Progress,
) -> tuple[Canonicalizer, Fit]:
    anchors = {row: anchor.degrees for row, anchor in known.items()}
    canonicalizer, fit = fit_features(scorer, photos.views, settings, anchors, progress)
    variances = [spread.variance for spread in fit.spreads]
    results.note(variances=variances, upright=fit.upright, check=asdict(fit.verdict))
    _with_options(canonicalizer, settings).save(results.canonicalizer)
    return canonicalizer.eval(), fit


def train_canonicalizer(training: Training, settings: Settings, results: Results, progress: Progress) -> Canonicalizer:
    if results.training.exists():
        try:
            training.load_state_dict(torch.load(results.training, map_location="cpu", weights_only=True))
        except (pickle.UnpicklingError, EOFError, KeyError, OSError, RuntimeError):
            raise InputError(f"{results.training} is damaged: delete it to train from the start") from None
    task = progress.add_task("Training", total=training.epochs, completed=training.epoch)
    while training.epoch < training.epochs:
        training.run_epoch()
        with atomic_file(results.training) as file:
            torch.save(training.state_dict(), file)
        progress.advance(task)
    results.note(variances=[spread.variance for spread in training.spreads])
    _with_options(training.canonicalizer, settings).save(results.canonicalizer)
    results.training.unlink()
    return training.canonicalizer.eval()


def _with_options(canonicalizer: Canonicalizer, settings: Settings) -> Canonicalizer:
    for name in ("turns", "min_confidence"):
        if (value := getattr(settings, name)) is not None:
            setattr(canonicalizer, name, value)
    return canonicalizer
