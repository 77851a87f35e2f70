"""Aligning a folder with a `FeatureScorer`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from rich.progress import Progress
from torch import Tensor

from mmcanon.canon import Canonicalizer, FeatureScorer, Fit, Reading, fit_scorer
from mmcanon.geometry import Pose

from ._results import Settings
from ._views import BLACK, batches, normalised


def feature_scorer(settings: Settings) -> FeatureScorer:
    """It looks at four turns of an image, as fitting does, so the features of fitting also give the poses."""
    backbone: dict[str, Any] = {} if settings.backbone is None else {"backbone": settings.backbone}
    return FeatureScorer(**backbone, turns=4, looks=1, centre=settings.centre).eval()


def fit_features(
    scorer: FeatureScorer, views: np.ndarray, settings: Settings, anchors: Mapping[int, float], progress: Progress
) -> tuple[Canonicalizer, Fit]:
    task = progress.add_task("Computing features and training", total=1)
    options = settings.upright, anchors, settings.epochs, settings.seed
    fit = fit_scorer(scorer, _Images(views), *options, progress=lambda share: progress.update(task, completed=share))
    progress.update(task, completed=1)
    return Canonicalizer(scorer, fill=BLACK, leave_alone=fit.leave_alone), fit


@torch.no_grad()
def read_all(canonicalizer: Canonicalizer, views: np.ndarray, fit: Fit | None, progress: Progress) -> Reading:
    """Of every view, on the CPU. Those that `fit` has read are not read again."""
    known = np.arange(0) if fit is None else fit.rows.numpy()
    due, parts = np.setdiff1d(np.arange(len(views)), known), [] if fit is None else [fit.reading]
    task = progress.add_task("Finding poses", total=len(due))
    for batch in batches(views, canonicalizer.fill.device, due):
        parts.append(canonicalizer.eval().read(batch))
        progress.advance(task, len(batch))
    order = torch.from_numpy(np.concatenate([known, due]).argsort())
    places = [part.place.to("cpu") for part in parts if part.place is not None]
    return Reading(torch.cat([part.logits.cpu() for part in parts])[order], Pose.cat(places)[order] if places else None)


class _Images(Sequence[Tensor]):
    def __init__(self, views: np.ndarray) -> None:
        self._views = views

    def __len__(self) -> int:
        return len(self._views)

    def __getitem__(self, row: Any) -> Any:
        return normalised(self._views[row][None])[0]
