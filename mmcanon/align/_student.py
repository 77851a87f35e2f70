"""A large set is fitted on a sample, and a student of that fit does the rest if that is quicker and as good."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from rich.progress import Progress

from mmcanon.canon import Canonicalizer, FeatureScorer, Fit, PolarStudent, PoseRow, ResNetStudent, Scorer, fit_scorer
from mmcanon.canon.fitting import Labels, unrounded
from mmcanon.errors import WeightsUnavailableError
from mmcanon.memory import cpu_has_bfloat16

from ._canonicalizer import fit_canonicalizer
from ._results import Settings
from ._thumbnails import batches

_SAMPLE = 400
_CHECKED = 100
_PASS_MARK = 0.95  # higher than usual, since nobody asked for a student
_MARGIN = 2  # a student may fail, so it must save this many times what it costs
_RESNET_50_OPERATIONS = 8.2e9


class Student(NamedTuple):
    """The costs, to teach it and to read one image, are in passes of a ResNet-50 at 224 px."""

    name: str
    kind: type[PolarStudent] | type[ResNetStudent]
    lesson_cost: float
    image_cost: float


STUDENTS = (Student("polar", PolarStudent, 500, 0.01), Student("ResNet", ResNetStudent, 2800, 0.11))


class Fitted(NamedTuple):
    """The canonicalizer to store and use, the teacher's fit, and a sentence that says which of the two that is."""

    canonicalizer: Canonicalizer
    fit: Fit
    note: str


def fit_with_student(
    scorer: Scorer, views: Any, known: Mapping[int, PoseRow], settings: Settings, cache: Path, progress: Progress
) -> Fitted:
    """As `fit_canonicalizer`. `views` gives a square RGB array for each index, and may load it on demand."""
    students = worthwhile_students(scorer, len(views) - len(known), settings)
    if not students:
        fit = fit_canonicalizer(scorer, views, known, settings, cache, progress)
        return Fitted(fit.canonicalizer, fit, "")

    rows, is_held_out = _draw(len(views), known, settings.seed)
    sample, sampled = np.stack([views[row] for row in rows.tolist()]), rows[~is_held_out]
    anchors = {place: known[row] for place, row in enumerate(sampled.tolist()) if row in known}
    with _quick_precision(scorer):
        fit = fit_canonicalizer(scorer, sample[~is_held_out.numpy()], anchors, settings, cache, progress)

    if not fit.verdict.found:
        why_not = f"No student was taught, since no common pose was found in a sample of {len(sampled):,}"
    elif fit.upright == "photo":
        why_not = "No student was taught, since students find the way up of a photo less often"
    else:
        with _quick_precision(scorer):
            labels = _labels(fit, sample, is_held_out, anchors)
        why_not = "No student was taught, since its weights cannot be fetched"
        try:
            for student in students:
                taught = teach(
                    student, fit.canonicalizer, sample, labels, "subject", settings.seed, progress, _PASS_MARK
                )
                if taught.verdict.found:
                    note = f"The scorer was fitted on {len(fit.rows):,} images, and a {student.name} student did"
                    note += f" the rest: {taught.verdict.evidence}."
                    return Fitted(taught.canonicalizer, replace(fit, rows=sampled[fit.rows]), note)
                why_not = f"The {student.name} student was not used, since {taught.verdict.evidence}"
        except WeightsUnavailableError:
            pass  # the teacher can do without it

    # The scorer has to read the other images anyway, so it may as well learn from them.
    if fit.verdict.found:
        settings = replace(settings, upright=fit.upright)
    whole = fit_canonicalizer(scorer, views, known, settings, cache, progress)
    note = f"The scorer itself read every image. {why_not}."
    return Fitted(whole.canonicalizer, replace(whole, reason=whole.reason or fit.reason), note)


def worthwhile_students(scorer: Scorer, count: int, settings: Settings) -> list[Student]:
    """Those that would be quicker than the scorer for this many images. No clock is read, so runs repeat."""
    if not isinstance(scorer, FeatureScorer) or settings.centre:  # a student finds only the angle
        return []
    weights = sum(weight.numel() for weight in scorer.backbone.parameters())
    passes = scorer.turns + scorer.looks - 1
    image_cost = 2 * weights * len(scorer.positions) * passes / _RESNET_50_OPERATIONS
    rest = max(count - _SAMPLE - _CHECKED, 0)
    return [student for student in STUDENTS if rest * (image_cost - student.image_cost) > _MARGIN * student.lesson_cost]


def teach(
    student: Student,
    teacher: Canonicalizer,
    views: Any,
    labels: Labels,
    upright: str,
    seed: int,
    progress: Progress,
    pass_mark: float | None = None,
) -> Fit:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        scorer = student.kind().to(teacher.scorer.device)
    task = progress.add_task(f"Teaching a {student.name} student", total=1)
    return fit_scorer(
        scorer,
        views,
        upright,
        seed=seed,
        progress=lambda share: progress.update(task, completed=share),
        teacher=teacher,
        labels=labels,
        pass_mark=pass_mark,
    )


def _quick_precision(scorer: Scorer) -> torch.autocast:
    """Only the backbone runs in it, and takes half the time."""
    return torch.autocast("cpu", torch.bfloat16, enabled=scorer.device.type == "cpu" and cpu_has_bfloat16())


def _draw(count: int, known: Mapping[int, PoseRow], seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The anchors and some random rows, in order, and which of them are kept from both teacher and student."""
    order = np.random.default_rng(seed).permutation(count)
    drawn = order[~np.isin(order, list(known))][: _SAMPLE + _CHECKED]
    rows = np.union1d(drawn, np.array(list(known), dtype=drawn.dtype))
    return torch.from_numpy(rows), torch.from_numpy(np.isin(rows, drawn[:_CHECKED]))


def _labels(fit: Fit, sample: np.ndarray, is_held_out: torch.Tensor, anchors: Mapping[int, PoseRow]) -> Labels:
    """The fit has read its own images already."""
    assert fit.reading is not None
    teacher, held_out = unrounded(fit.canonicalizer), is_held_out.nonzero()[:, 0]
    seen, unseen = teacher.decide(fit.reading), teacher.estimate_all(batches(sample, held_out.numpy()))
    angles = seen.pose.angle.clone()
    for place, row in enumerate(fit.rows.tolist()):
        if row in anchors:
            angles[place] = np.radians(anchors[row].degrees)
    rows = torch.cat([(~is_held_out).nonzero()[fit.rows, 0], held_out])
    confidence = torch.cat([seen.confidence, unseen.confidence])
    return Labels(rows, torch.cat([angles, unseen.pose.angle]), confidence, is_held_out[rows])
