"""A large set is fitted on a sample, and a student of that fit does the rest if that is quicker and as good."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from rich.progress import Progress
from torch import Tensor

from mmcanon.canon import (
    Canonicalizer,
    FeatureScorer,
    Fit,
    PolarStudent,
    PoseRow,
    Reading,
    ResNetStudent,
    Scorer,
    fit_scorer,
)
from mmcanon.canon.fitting import Labels, quick_precision, unrounded
from mmcanon.errors import WeightsUnavailableError
from mmcanon.geometry import Pose

from ._canonicalizer import fit_canonicalizer
from ._results import Settings
from ._thumbnails import batches

_SAMPLE = 400
_CHECKED = 100
_CHUNK = 32
_SURE = 0.85  # the confidence below which most of a student's mistakes lie
_DOUBTFUL_SHARE = 0.2
_MARGIN = 2  # a student may fail, so it must save this many times what it costs
_RESNET_50_OPERATIONS = 8.2e9


class Student(NamedTuple):
    """The costs, to teach it and to read one image, are in passes of a ResNet-50 at 224 px."""

    name: str
    kind: type[PolarStudent] | type[ResNetStudent]
    lesson_cost: float
    image_cost: float

    def teach(
        self,
        teacher: Canonicalizer,
        views: Any,
        labels: Labels,
        upright: str,
        seed: int,
        progress: Progress,
    ) -> Fit:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            scorer = self.kind().to(teacher.scorer.device)
        task = progress.add_task(f"Teaching a {self.name} student", total=1)
        return fit_scorer(
            scorer,
            views,
            upright,
            seed=seed,
            progress=lambda share: progress.update(task, completed=share),
            teacher=teacher,
            labels=labels,
        )


STUDENTS = (Student("polar", PolarStudent, 500, 0.01), Student("ResNet", ResNetStudent, 2800, 0.11))


class Fitted(NamedTuple):
    """The canonicalizer to store and use, the teacher's fit, and a sentence that says which of the two that is."""

    canonicalizer: Canonicalizer
    fit: Fit
    note: str


def fit_with_student(
    scorer: Scorer,
    views: Any,
    known: Mapping[int, PoseRow],
    settings: Settings,
    cache: Path,
    progress: Progress,
    *,
    count: int | None = None,
    adjust: Callable[[Fit], Fit] = lambda fit: fit,
) -> Fitted:
    """As `fit_canonicalizer`. `views` gives a square RGB array for each index, and may load it on demand.

    `count` says how many images are to be read, if the views are only some of them. `adjust` may change the teacher's
    fit before a student learns from it.

    If the views are all there is, the fit's rows and reading also cover those that the student is unsure of.
    """
    students = worthwhile_students(scorer, count or len(views), settings)
    if not students or len(views) - len(known) < _SAMPLE + _CHECKED:
        fit = adjust(fit_canonicalizer(scorer, views, known, settings, cache, progress))
        return Fitted(fit.canonicalizer, fit, "")

    is_all = count in (None, len(views))
    rows, is_held_out = _draw(len(views), known, settings.seed)
    sample, fitted = np.stack([views[row] for row in rows.tolist()]), rows[~is_held_out]
    anchors = {place: known[row] for place, row in enumerate(fitted.tolist()) if row in known}
    fit = fit_canonicalizer(scorer, sample[~is_held_out.numpy()], anchors, settings, cache, progress)
    fit = adjust(replace(fit, rows=fitted[fit.rows]))

    if not fit.verdict.found:
        why_not = f"No student was taught, since no common pose was found in a sample of {len(fitted):,}"
    elif fit.upright == "photo":
        why_not = "No student was taught, since a student would miss more of the turned photos"
    else:
        labels = _labels(fit, sample, rows, is_held_out, known)
        if not is_all:
            labels = _surest(labels, torch.isin(rows[labels.rows], torch.tensor(list(known), dtype=torch.long)))
        for student in students:
            try:
                taught = student.teach(fit.canonicalizer, sample, labels, "subject", settings.seed, progress)
            except WeightsUnavailableError:
                why_not = f"The weights of a {student.name} student cannot be fetched"
                continue
            if taught.verdict.found:
                note = f"The scorer was fitted on {len(fit.rows):,} images, and its {student.name} student did the rest"
                if is_all:
                    fit, unsure = _with_second_opinions(fit, taught.canonicalizer, views, progress)
                    note += f", but for {unsure:,} that it was unsure of"
                return Fitted(taught.canonicalizer, fit, f"{note}: {taught.verdict.evidence}.")
            why_not = f"Its {student.name} student was not used, since {taught.verdict.evidence}"

    if is_all:  # the scorer has to read the other views anyway, so it may as well learn from them
        fit = adjust(fit_canonicalizer(scorer, views, known, settings, cache, progress))
    return Fitted(fit.canonicalizer, fit, f"The scorer itself read every image. {why_not}.")


def worthwhile_students(scorer: Scorer, count: int, settings: Settings) -> list[Student]:
    """Those that would be quicker than the scorer for this many images. No clock is read, so runs repeat."""
    if not isinstance(scorer, FeatureScorer) or settings.centre:  # a student finds only the angle
        return []
    weights = sum(weight.numel() for weight in scorer.backbone.parameters())
    passes = scorer.turns + scorer.looks - 1
    image_cost = 2 * weights * len(scorer.positions) * passes / _RESNET_50_OPERATIONS
    rest = max(count - _SAMPLE - _CHECKED, 0)
    return [student for student in STUDENTS if rest * (image_cost - student.image_cost) > _MARGIN * student.lesson_cost]


def _draw(count: int, known: Mapping[int, PoseRow], seed: int) -> tuple[Tensor, Tensor]:
    """The anchors and some random rows, in order, and which of them are kept from both teacher and student."""
    order = np.random.default_rng(seed).permutation(count)
    drawn = order[~np.isin(order, list(known))][: _SAMPLE + _CHECKED]
    rows = np.union1d(drawn, np.array(list(known), dtype=drawn.dtype))
    return torch.from_numpy(rows), torch.from_numpy(np.isin(rows, drawn[:_CHECKED]))


def _labels(fit: Fit, sample: np.ndarray, rows: Tensor, is_held_out: Tensor, known: Mapping[int, PoseRow]) -> Labels:
    """For the sample, which holds these rows of the views. The fit has read its own images already."""
    assert fit.reading is not None
    teacher, held_out = unrounded(fit.canonicalizer), is_held_out.nonzero()[:, 0]
    with quick_precision(teacher.scorer):
        unseen = teacher.estimate_all(batches(sample, held_out.numpy()))
    seen = teacher.decide(fit.reading)
    degrees = zip(fit.rows.tolist(), seen.pose.degrees.tolist(), strict=True)
    pinned = Pose.from_degrees([known[row].degrees if row in known else found for row, found in degrees])
    places = torch.cat([torch.searchsorted(rows, fit.rows), held_out])
    confidence = torch.cat([seen.confidence, unseen.confidence])
    return Labels(places, torch.cat([pinned.angle, unseen.pose.angle]), confidence, is_held_out[places])


def _surest(labels: Labels, is_anchor: Tensor) -> Labels:
    """For a student that gets no second opinion. It reads odd postures better without the teacher's guesses."""
    least = labels.confidence[~labels.is_held_out].quantile(_DOUBTFUL_SHARE)
    kept = labels.is_held_out | is_anchor | (labels.confidence >= least)
    return Labels(labels.rows[kept], labels.angles[kept], labels.confidence[kept], labels.is_held_out[kept])


@torch.no_grad()
def _with_second_opinions(fit: Fit, student: Canonicalizer, views: Any, progress: Progress) -> tuple[Fit, int]:
    """The fit with the teacher's reading of the other views that the student is unsure of, and how many those are."""
    assert fit.reading is not None
    others = np.setdiff1d(np.arange(len(views)), fit.rows.numpy())
    confidence = student.estimate_all(_batches(views, others, progress, "Trying the student")).confidence
    unsure, teacher, logits = others[confidence.numpy() < _SURE], fit.canonicalizer, [fit.reading.logits]
    for batch in _batches(views, unsure, progress, "Reading the hard images"):
        with quick_precision(teacher.scorer):
            logits.append(teacher.read(batch.to(teacher.scorer.device)).logits.float().cpu())
    rows, order = torch.cat([fit.rows, torch.from_numpy(unsure)]).sort()
    return replace(fit, rows=rows, reading=Reading(torch.cat(logits)[order])), len(unsure)


def _batches(views: Any, rows: np.ndarray, progress: Progress, description: str) -> Iterator[Tensor]:
    for start in progress.track(range(0, len(rows), _CHUNK), description=description):
        yield from batches(np.stack([views[row] for row in rows[start : start + _CHUNK].tolist()]))
