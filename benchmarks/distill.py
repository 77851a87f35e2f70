"""Students against their teachers on real photos that neither has seen, and what each costs.

Usage: python benchmarks/distill.py DATA

The data folder holds `bees/` (`images/` and `angles.csv`) and `birds/` (`train/` and `val/`). Each teacher is fitted
on 400 images, as `mmcanon align` does for a large set, and labels the other training images. Teachers, their labels and
students are kept in `--out`.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from _side_by_side import print_ratios
from _views import poses_in, share_within
from rich.progress import Progress
from safetensors.torch import load_file, save_file
from torchvision.models import resnet50

from mmcanon.align import STUDENTS, Settings, batches, new_scorer, read_view
from mmcanon.canon import Canonicalizer, fit_scorer, read_poses
from mmcanon.canon.fitting import Labels, quick_precision
from mmcanon.files import image_files
from mmcanon.geometry import Pose, disc

SIDE = 168
FITTED = 400
CHECKED = 100
TESTED_BEES = 400


def views_of(files: list[Path], turns: Pose | None = None) -> np.ndarray:
    """Turned ones have black corners, so that only the picture shows the turn."""
    if turns is None:
        return np.stack([read_view(file, SIDE) for file in files])
    views = np.stack([read_view(file, SIDE, turns[row].inverse()) for row, file in enumerate(files)])
    return (views * disc((SIDE, SIDE))[..., None]).astype(np.uint8)


def teacher_and_labels(views: np.ndarray, upright: str, folder: Path) -> tuple[Canonicalizer, Labels]:
    file, answers = folder / "teacher.safetensors", folder / "labels.safetensors"
    if not answers.exists():
        scorer = new_scorer(Settings(folder, "features"))
        with quick_precision(scorer):
            fit = fit_scorer(scorer, views[:FITTED], upright)
            unseen = fit.canonicalizer.estimate_all(batches(views[FITTED:]))
        seen = fit.canonicalizer.decide(fit.reading)
        fit.canonicalizer.save(file)
        angles, confidence = Pose.cat([seen.pose, unseen.pose]).angle, torch.cat([seen.confidence, unseen.confidence])
        save_file({"angles": angles, "confidence": confidence}, answers)
    rows = torch.arange(len(views))
    return Canonicalizer.load(file), Labels(rows, **load_file(answers), is_held_out=rows >= len(views) - CHECKED)


def canonicalizers(files: list[Path], upright: str, folder: Path) -> dict[str, Canonicalizer]:
    """The teacher, and its students up to the first that passes."""
    views = views_of(files)
    teacher, labels = teacher_and_labels(views, upright, folder)
    found = {"teacher": teacher}
    for student in STUDENTS:
        file = folder / f"{student.name}.safetensors"
        if not file.exists():
            start = time.process_time()
            fit = student.teach(teacher, views, labels, upright, 0, Progress(disable=True))
            print(f"{folder.name}, {student.name}, {time.process_time() - start:.0f} CPU s: {fit.verdict.evidence}")
            if not fit.verdict.found:
                continue
            fit.canonicalizer.save(file)
        return found | {f"{student.name} student": Canonicalizer.load(file)}
    return found


def bees(data: Path, out: Path) -> dict[str, Canonicalizer]:
    known = read_poses(data / "bees/angles.csv")
    known = [known[row] for row in np.random.default_rng(0).permutation(len(known))]
    files, taught = [data / "bees/images" / row.path for row in known], len(known) - TESTED_BEES
    found = canonicalizers(files[:taught], "subject", out / "bees")
    views, headings = views_of(files[taught:]), Pose.from_degrees([row.degrees for row in known[taught:]])
    for name, canonicalizer in found.items():
        share = share_within(20, answers(name, canonicalizer, views) @ headings.inverse(), common_angle=True)
        print(f"bees, {name}: {share:.1f}% of {len(views)} within 20° of their heading, up to one angle")
    return found


def birds(data: Path, out: Path) -> dict[str, Canonicalizer]:
    random, files, tested = np.random.default_rng(0), image_files(data / "birds/train"), image_files(data / "birds/val")
    found = canonicalizers([files[row] for row in random.permutation(len(files))], "photo", out / "birds")
    turns = Pose.from_degrees(random.uniform(-180, 180, len(tested)))
    as_shot, turned = views_of(tested), views_of(tested, turns)
    for name, cautious in found.items():
        share = share_within(45, answers(name, Canonicalizer(cautious.scorer).eval(), turned) @ turns.inverse())
        print(f"birds, {name}: {share:.1f}% of {len(tested)} turned photos within 45°")
        if name != "teacher":
            mended = share_within(45, poses_in(cautious, turned) @ turns.inverse())
            harmed = 100 - share_within(0, poses_in(cautious, as_shot))
            print(f"  leave_alone={cautious.leave_alone:.0f}: {mended:.1f}%, and turns {harmed:.1f}% of the upright")
    return found


def answers(name: str, canonicalizer: Canonicalizer, views: np.ndarray) -> Pose:
    """A teacher runs in the precision that labelled the images, and a student in float32."""
    if name != "teacher":
        return poses_in(canonicalizer, views)
    with quick_precision(canonicalizer.scorer):
        return poses_in(canonicalizer, views)


@torch.no_grad()
def print_costs(found: dict[str, Canonicalizer]) -> None:
    torch.set_num_threads(1)
    images, views = torch.randn(8, 3, 224, 224), torch.randn(8, 3, SIDE, SIDE)
    contenders = {"ResNet-50 at 224 px": partial(resnet50().eval(), images)}
    contenders |= {name: partial(canonicalizer.estimate, views) for name, canonicalizer in found.items()}
    print_ratios("CPU time for 8 images, in float32", contenders, turns=5, clock=time.process_time, ratio="{:8.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("work_dirs/distill"))
    arguments = parser.parse_args()
    print_costs(bees(arguments.data, arguments.out) | birds(arguments.data, arguments.out))
