"""Fitting a student to a teacher's angles. The angle of a posed copy of an image follows from the group law."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from mmcanon.canon._canonicalizer import Canonicalizer
from mmcanon.canon._copies import subtract_border_color
from mmcanon.canon._posterior import Posterior, Prior
from mmcanon.canon._verdict import CLOSE_DEGREES, LEAST_PHOTOS, Verdict
from mmcanon.canon.scorers import BLACK, Scorer
from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from mmcanon.memory import cpu_has_bfloat16

from ._task import Fit, Task, Trainer

MOST_IMAGES = 1500  # a larger set lends this many
_HELD_OUT_SHARE = 0.2
_BATCH = 32
_BACKBONE_RATE = 1e-3
_PRIOR = Prior(concentration=20, outlier_share=0.05)  # the share caps what a teacher's mistake costs

_MIRRORED_IMAGES = 24
_LEAST_SYMMETRY = 0.7

_CHECKED_TURNS = 4
_SURE_SHARE = 0.8  # where the teacher is least sure, it is as often wrong as the student
_TOLERANCES = {"subject": 20, "photo": 45}
_PASS_MARKS = {"subject": 0.9, "photo": 0.8}
_LEFT_ALONE = 0.99


@dataclass(frozen=True)
class _Recipe:
    steps: int
    rate: float
    zoom: tuple[float, float]
    shift: float


_FROM_SCRATCH = _Recipe(steps=600, rate=1e-2, zoom=(0.9, 1.3), shift=0.1)
_PRETRAINED = _Recipe(steps=900, rate=3e-3, zoom=(0.9, 1.5), shift=0.1)


@dataclass(frozen=True)
class Labels:
    """A teacher's answers.

    Args:
        rows: Which of the images they are for.
        angles: How each is turned, in radians.
        confidence: How sure the teacher is of each.
        is_held_out: Whether each is kept from the student, to check it on.
    """

    rows: Tensor
    angles: Tensor
    confidence: Tensor
    is_held_out: Tensor


def fit_from_teacher(student: Scorer, task: Task, teacher: Canonicalizer, labels: Labels | None = None) -> Fit:
    """The teacher is asked for its `labels` unless they are given."""
    upright = task.upright
    if upright == "auto":
        upright = "photo" if teacher.leave_alone > 1 or teacher.scorer.fitted_on == "scenes" else "subject"
    labels = labels or _ask(teacher, task)
    if labels.is_held_out.all():
        raise InputError(f"A student cannot learn from {len(labels.rows)} images and be checked on others")
    taught = ~labels.is_held_out
    rows, angles = labels.rows[taught], labels.angles[taught]
    mirror = Pose(mirror=True) if upright == "photo" else _symmetry(teacher, task, rows, angles)
    _teach(student, task, rows, angles, mirror)

    canonicalizer = Canonicalizer(student, fill=BLACK).to(student.device).eval()
    verdict = _check(canonicalizer, task, labels, _TOLERANCES[upright], _PASS_MARKS[upright])
    if upright == "photo":
        canonicalizer.leave_alone = max(teacher.leave_alone, _leave_alone(canonicalizer, task, labels))
    canonicalizer.turns, canonicalizer.min_confidence = teacher.turns, teacher.min_confidence
    canonicalizer.level = teacher.level
    return Fit(canonicalizer, upright, verdict, rows)


def _ask(teacher: Canonicalizer, task: Task) -> Labels:
    """Anchors overrule the teacher, and are always learnt from."""
    order = torch.randperm(len(task.images))
    known = torch.tensor(list(task.anchors), dtype=torch.long)
    asked = order[~torch.isin(order, known)][: max(MOST_IMAGES - len(known), MOST_IMAGES // 5)]
    rows = torch.cat([known, asked])
    angles, confidence = Pose.from_degrees(list(task.anchors.values())).angle, torch.ones(len(known))
    if len(asked):
        squares = (task.squares(part, teacher.scorer.view_size) for part in asked.split(_BATCH))
        pose, sureness, _ = unrounded(teacher).estimate_all(squares)
        angles, confidence = torch.cat([angles, pose.angle]), torch.cat([confidence, sureness])
    is_held_out = torch.arange(len(rows)) >= len(rows) - min(round(_HELD_OUT_SHARE * len(rows)), len(asked))
    return Labels(rows, angles, confidence, is_held_out)


def unrounded(teacher: Canonicalizer) -> Canonicalizer:
    """The teacher without `turns` and `min_confidence`, which would give a student angles that it cannot see."""
    options = {name: getattr(teacher, name) for name in ("fill", "passes", "mirror", "leave_alone")}
    return Canonicalizer(teacher.scorer, **options).train(teacher.training)


def quick_precision(scorer: Scorer) -> torch.autocast:
    """bfloat16 on a CPU that has it. There is no cache, which would keep weights that a step has changed."""
    is_quicker = scorer.device.type == "cpu" and cpu_has_bfloat16()
    return torch.autocast("cpu", torch.bfloat16, enabled=is_quicker, cache_enabled=False)


def _symmetry(teacher: Canonicalizer, task: Task, rows: Tensor, angles: Tensor) -> Pose | None:
    """The mirroring that leaves a subject in the common pose, if the teacher knows one.

    A common pose may point anywhere, so the axis need not be the vertical.
    """
    picks = torch.randperm(len(rows))[:_MIRRORED_IMAGES]
    squares = task.squares(rows[picks], teacher.scorer.view_size)
    with quick_precision(teacher.scorer):
        plain, mirrored = unrounded(teacher).estimate_all([squares, squares.flip(-1)]).pose.angle.chunk(2)
    correction = angles[picks] - plain  # a user may have turned the common pose
    sums = angles[picks] + mirrored + correction
    is_near = Pose(sums[:, None] - sums).degrees.abs() <= CLOSE_DEGREES
    agreeing = sums[is_near[is_near.sum(dim=1).argmax()]]
    if len(agreeing) < _LEAST_SYMMETRY * len(picks):
        return None
    return Pose(-torch.exp(1j * agreeing).mean().angle(), mirror=True)


def _teach(student: Scorer, task: Task, rows: Tensor, angles: Tensor, mirror: Pose | None) -> None:
    recipe = _PRETRAINED if student.is_pretrained else _FROM_SCRATCH
    steps = math.ceil(task.epochs * len(rows) / _BATCH) if task.epochs else recipe.steps
    side = student.input_size * 3 // 2  # with room to enlarge them
    subjects, grounds = torch.empty(len(rows), 3, side, side, dtype=torch.float16), torch.empty(len(rows), 3, 1, 1)
    for part in torch.arange(len(rows)).split(_BATCH):
        faded, grounds[part] = subtract_border_color(task.squares(rows[part], side))  # so no edge comes into view
        subjects[part] = faded.half()

    def loss(step: int) -> Tensor:
        task.progress(step / steps)
        picks = torch.randint(len(rows), (_BATCH,))
        turn = Pose(torch.rand(_BATCH) * math.tau)
        flip = Pose() if mirror is None else mirror.where(torch.rand(_BATCH) < 0.5, Pose())
        zoom, shift = torch.empty(_BATCH).uniform_(*recipe.zoom), torch.empty(_BATCH, 2).uniform_(-1, 1) * recipe.shift
        change = Pose(turn.angle, zoom, shift) @ flip @ Pose(angles[picks]).inverse()
        copies = change.warp_batch(subjects[picks].to(student.device).float()) + grounds[picks].to(student.device)
        with quick_precision(student):
            logits = student(copies)
        return _PRIOR.loss(Posterior(logits, origin=turn.inverse().to(student.device))).mean()

    backbone = [weight for name, weight in student.named_parameters() if name.startswith("backbone.")]
    rest = [weight for name, weight in student.named_parameters() if not name.startswith("backbone.")]
    student.train()
    Trainer((rest, recipe.rate), (backbone, _BACKBONE_RATE)).train(map(loss, range(steps)), steps)
    student.eval()
    task.progress(1)


def _check(student: Canonicalizer, task: Task, labels: Labels, tolerance: int, pass_mark: float) -> Verdict:
    held_out = labels.is_held_out.nonzero()[:, 0]
    surest = held_out[labels.confidence[held_out].argsort(descending=True, stable=True)]
    surest = surest[: math.ceil(_SURE_SHARE * len(surest))]
    if len(surest) < LEAST_PHOTOS:
        return Verdict(None, f"a check needs {LEAST_PHOTOS} images that it has not learnt from, and has {len(surest)}")
    errors = []
    for part in surest.split(_BATCH):
        squares = task.squares(labels.rows[part], 2 * student.scorer.input_size)
        for _ in range(_CHECKED_TURNS):
            # Turned at random, or a student that always answers "upright" would pass.
            turn = Pose(torch.rand(len(part)) * math.tau)
            found = student.estimate_all([turn.warp_batch(squares, BLACK)]).pose
            errors.append(Pose(found.angle - turn.angle - labels.angles[part]))
    share = (Pose.cat(errors).degrees.abs() <= tolerance).float().mean().item()
    evidence = (
        f"{math.floor(100 * share)}% of its answers for {len(surest)} unseen images, turned at random, lie within "
        f"{tolerance}° of the teacher's, and the pass mark is {pass_mark:.0%}"
    )
    return Verdict(True, evidence) if share >= pass_mark else Verdict(False, f"only {evidence}")


def _leave_alone(student: Canonicalizer, task: Task, labels: Labels) -> float:
    """The odds at which the student, which is surer of its mistakes, leaves alone what the teacher does."""
    rows = labels.rows[labels.is_held_out & (labels.angles == 0)]
    if not len(rows):
        return 1.0
    squares = (task.squares(part, student.scorer.view_size).to(student.scorer.device) for part in rows.split(_BATCH))
    odds = torch.cat([student.posterior(batch).odds_of_a_turn() for batch in squares])
    return math.exp(min(odds.quantile(_LEFT_ALONE).item(), 80))
