"""From the folder of a finished run to a student that agrees with its poses."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.progress import Progress

from mmcanon.canon import Canonicalizer, Fit, PoseRow, Verdict, canonicalizer_file, poses_of, usable_device
from mmcanon.canon.fitting import MOST_IMAGES, Labels, unrounded
from mmcanon.errors import InputError
from mmcanon.files import keeping_earlier, require_own
from mmcanon.geometry import Pose

from ._canonicalizer import load_canonicalizer
from ._results import Settings, read_record
from ._run import views_of_run
from ._student import STUDENTS, Student
from ._thumbnails import batches

_LEAST_IMAGES = 100
_LEAST_HELD_OUT = 40


def students_of_run(
    folder: Path, out: Path, progress: Progress, *, accept: bool = False, seed: int = 0, device: str | None = None
) -> Iterator[tuple[Student, Fit]]:
    """Each student that is tried, the cheapest first. The first that passes its check is saved, and is the last."""
    record, target = read_record(folder, overwrite=False), usable_device(device)
    if not record.get("complete"):
        raise InputError(f"{folder} is not the --out folder of a finished mmcanon align")
    if (verdict := Verdict(**record.get("verdict", {"found": None, "evidence": ""}))).found is False and not accept:
        raise InputError(f"{verdict} A student would learn these poses: if they are right, add --accept")
    require_own("canonicalizer", out)
    if out.name == "canonicalizer.safetensors" and read_record(out.parent, overwrite=True):
        raise InputError(f"{out} belongs to a run of mmcanon align: choose another --out")
    # The file of a canonicalizer that was given lacks the options with which the run applied it.
    options = {name: record["settings"][name] for name in ("backbone", "turns", "min_confidence", "level")}
    teacher = load_canonicalizer(canonicalizer_file(folder), Settings(folder, **options)).to(target)
    views, labels = _lesson(teacher, *views_of_run(folder, progress), seed)
    for student in STUDENTS if teacher.scorer.is_pretrained else STUDENTS[:1]:  # none that is slower than its teacher
        fit = student.teach(teacher, views, labels, record.get("upright", "auto"), seed, progress)
        if fit.verdict.found:
            with keeping_earlier(out):
                fit.canonicalizer.save(out)
        yield student, fit
        if fit.verdict.found:
            return
    raise InputError(f"No student is good enough, so {out} was not written. Keep using the canonicalizer in {folder}")


def _lesson(teacher: Canonicalizer, views: Any, poses: Mapping[int, PoseRow], seed: int) -> tuple[np.ndarray, Labels]:
    """Some of the views, with the angles that `poses.csv` gives them now."""
    # An image that was left as it is for want of confidence has no angle.
    usable = [row for row, pose in poses.items() if pose.degrees or _confidence(pose) >= teacher.min_confidence]
    if len(usable) < _LEAST_IMAGES:
        raise InputError(f"A student needs the poses of {_LEAST_IMAGES} images, and this run has {len(usable)}")
    random = np.random.default_rng(seed)
    rows = np.sort(random.permutation(usable)[:MOST_IMAGES]).tolist()
    sample, angles = np.stack([views[row] for row in rows]), poses_of([poses[row] for row in rows]).angle
    if teacher.turns is not None and teacher.leave_alone == 1:
        # The file's angles are rounded. They stand only where they are corrections of the teacher's.
        exact = unrounded(teacher).estimate_all(batches(sample)).pose.angle
        angles = exact.where(Pose(exact - angles).degrees.abs() <= 180 / teacher.turns, angles)
    is_held_out = torch.from_numpy(random.permutation(len(rows)) < max(len(rows) // 5, _LEAST_HELD_OUT))
    confidence = torch.tensor([_confidence(poses[row]) for row in rows])
    return sample, Labels(torch.arange(len(rows)), angles, confidence, is_held_out)


def _confidence(pose: PoseRow) -> float:
    """A row without one is the user's own."""
    return 1.0 if pose.confidence is None else pose.confidence
