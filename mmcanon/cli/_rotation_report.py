"""Running the rotation suite with a progress bar, and showing what it found."""

from collections.abc import Iterator
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table
from torch import Tensor

from mmcanon.evaluation import RotationResult, rotation_suite
from mmcanon.files import write_json
from mmcanon.geometry import Pose
from mmcanon.mm._subject import Subject
from mmcanon.reports import save_before_after, save_polar_plot


def measure_rotation(subject: Subject, name: str, out: Path, angles: int = 17) -> RotationResult:
    """Write `results.json`, `polar.png` and, for a canonicalized model, `aligned.png` into `out`."""
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Turning the test set", total=angles * len(subject.dataset))

        def turned(pose: Pose) -> Iterator[tuple[Tensor, Tensor]]:
            for images, labels in subject.turned(pose):
                yield images, labels
                progress.advance(task, len(labels))

        result = rotation_suite(subject.predict, turned, angles)
    write_json(out / "results.json", result.as_dict())
    save_polar_plot(out / "polar.png", result.degrees, {name: result.top1})
    if examples := subject.alignment_examples():
        before, after, pose = examples
        save_before_after(out / "aligned.png", before, after, [f"{round(turn):+}°" for turn in pose.degrees.tolist()])
    return result


def print_rotation(result: RotationResult) -> None:
    table = Table(Column("Rotation", justify="right"), Column("Top-1 (%)", justify="right"), box=box.SIMPLE)
    for degrees, top1 in zip(result.degrees, result.top1, strict=True):
        table.add_row(f"{degrees:.1f}°", f"{top1:.1f}")
    table.add_section()
    table.add_row("mean", f"{result.mean:.1f}")
    Console().print(table)
    print(f"The answer never changes for {result.stable:.1f}% of {result.samples} images.")
    if result.follows is not None:
        print(f"{result.follows:.1f}% of predicted poses follow the rotation to within 10°.")
