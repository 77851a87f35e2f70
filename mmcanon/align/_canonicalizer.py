"""A run's canonicalizer, loaded or fitted, and the verdict on it."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress

from mmcanon.backbones import DEFAULT_BACKBONE
from mmcanon.canon import (
    Canonicalizer,
    FeatureScorer,
    Fit,
    OrbitScorer,
    PolarScorer,
    PoseRow,
    Scorer,
    UnclearUprightError,
    Verdict,
    Wording,
    advise,
    fit_scorer,
    judge,
)
from mmcanon.canon.fitting import quick_precision
from mmcanon.errors import InputError

from ._results import Settings
from ._thumbnails import batches

WORDING = Wording(feature_scorer="--scorer features", anchors="--anchors", upright="--upright {}")


def new_scorer(settings: Settings) -> Scorer:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        if settings.scorer == "polar":
            return PolarScorer(augment=True, scales=11 if settings.scale else 1)
        if settings.scorer == "pretrained":
            return OrbitScorer(input_size=80, stage=-2, frozen=["conv1", "bn1", "layer1"])
        # It looks at four turns of an image, as fitting does, so the features of fitting also give the poses.
        return FeatureScorer(settings.backbone or DEFAULT_BACKBONE, turns=4, looks=1, centre=settings.centre)


def load_canonicalizer(file: Path, settings: Settings) -> Canonicalizer:
    canonicalizer = Canonicalizer.load(file, backbone=settings.backbone)
    scorer = canonicalizer.scorer
    if scorer.fitted_on == "features":
        scorer.locates = settings.centre  # a copy is cut to its subject only on request
    elif settings.centre:
        raise InputError(f"--centre needs a FeatureScorer, and {file} holds a {type(scorer).__name__}")
    _set_options(canonicalizer, settings)
    return canonicalizer


def fit_canonicalizer(
    scorer: Scorer, views: np.ndarray, known: Mapping[int, PoseRow], settings: Settings, cache: Path, progress: Progress
) -> Fit:
    task = progress.add_task("Fitting the scorer", total=1)
    anchors = {row: anchor.degrees for row, anchor in known.items()}
    is_frozen = scorer.fitted_on == "features"
    try:
        with quick_precision(scorer) if is_frozen else nullcontext():
            fit = fit_scorer(
                scorer,
                views,
                settings.upright,
                anchors,
                rounds=settings.epochs if is_frozen else None,
                epochs=None if is_frozen else settings.epochs,
                seed=settings.seed,
                progress=lambda share: progress.update(task, completed=share),
                cache=cache,
            )
    except UnclearUprightError as error:
        raise WORDING.unclear(error) from None
    progress.update(task, completed=1)
    _set_options(fit.canonicalizer, settings)
    return fit


def sample_rows(count: int, scorer: Scorer) -> np.ndarray:
    """As many of the rows, at random, as a check can afford."""
    return np.random.default_rng(0).permutation(count)[: 100 if scorer.is_costly else 1000]


def judge_given(canonicalizer: Canonicalizer, views: np.ndarray, settings: Settings) -> Verdict:
    """For a canonicalizer that has not learnt from these photos, any share of which may be turned."""
    sample = batches(views, sample_rows(len(views), canonicalizer.scorer))
    verdict = judge(canonicalizer, (batch.to(canonicalizer.scorer.device) for batch in sample), mostly_upright=False)
    if verdict.found is None and settings.boxes is not None:  # which need have no way up
        return Verdict(None, "the boxes are too few, or their subjects too unlike each other, for a check")
    return verdict


def advice(verdict: Verdict, scorer: Scorer, upright: str | None, settings: Settings) -> str:
    if verdict.found is None and upright == "photo":
        return "To mend sideways photos in a small folder, use --canonicalizer everyday."
    if verdict.found is None:
        return "Look at the report before you use them."
    if verdict.found is False and settings.canonicalizer is not None and settings.boxes is not None:
        return "Check that the boxes fit. If they do, try without --canonicalizer."
    if verdict.found is False and settings.canonicalizer is not None:
        return "These photos may be unlike those that the canonicalizer learnt from. Try without --canonicalizer."
    if verdict.found is False and settings.boxes is not None and upright == "subject":
        return "Check that the boxes fit, and hold one kind of subject. Or give 16 or so known angles with --anchors."
    return advise(verdict, scorer, upright, WORDING)


def _set_options(canonicalizer: Canonicalizer, settings: Settings) -> None:
    for name in ("turns", "min_confidence"):
        if (value := getattr(settings, name)) is not None:
            setattr(canonicalizer, name, value)
    if settings.level:
        canonicalizer.level = True
