"""Running the rotation and rotoscale suites with a progress bar, and showing what they found."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table
from torch import Tensor

from mmcanon.evaluation import RotationResult, RotoScaleResult, rotation_suite, rotoscale_suite
from mmcanon.geometry import Pose
from mmcanon.mm.inference import ClassifierEvaluator, caption
from mmcanon.reports import save_before_after, save_polar_plot

from ._saved_results import save_results

_Posed = Callable[[Pose], Iterator[tuple[Tensor, Tensor]]]


def measure_rotation(evaluator: ClassifierEvaluator, name: str, out: Path, angles: int = 17) -> RotationResult:
    """Write `results.json`, `polar.png` and, for a canonicalized model, `aligned.png` into `out`."""
    with _watched(evaluator, angles, evaluator.turned) as turned:
        result = rotation_suite(evaluator.predict, turned, angles)
    _save(evaluator, out, result, {name: result})
    return result


def measure_quarter_turns(evaluator: ClassifierEvaluator, name: str, out: Path) -> RotationResult:
    """As `measure_rotation`, with four turns that keep every pixel."""
    with _watched(evaluator, 4, evaluator.quarter_turned) as turned:
        result = dataclasses.replace(rotation_suite(evaluator.predict, turned, 4), suite="quarter")
    _save(evaluator, out, result, {name: result})
    return result


def measure_rotoscale(
    evaluator: ClassifierEvaluator, out: Path, angles: int, zoom_out: Sequence[float]
) -> RotoScaleResult:
    """As `measure_rotation`, with a curve for each zoom."""
    with _watched(evaluator, angles * len(zoom_out), evaluator.turned) as posed:
        result = rotoscale_suite(evaluator.predict, posed, angles, zoom_out)
    _save(evaluator, out, result, {f"zoomed out by {zoom:.4g}": turns for zoom, turns in result.by_zoom.items()})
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


def print_rotoscale(result: RotoScaleResult) -> None:
    headers = ("Zoomed out by", "Unturned (%)", "Mean over rotations (%)", "Stable (%)")
    table = Table(*(Column(header, justify="right") for header in headers), box=box.SIMPLE)
    for zoom, turns in result.by_zoom.items():
        table.add_row(f"{zoom:.4g}", *(f"{figure:.1f}" for figure in (turns.clean, turns.mean, turns.stable)))
    table.add_section()
    table.add_row("all", "", f"{result.mean:.1f}", f"{result.stable:.1f}")
    Console().print(table)
    if result.scale_error is not None:
        print(f"The predicted scale follows a zoom to within {result.scale_error:.1f}% (median).")


@contextmanager
def _watched(evaluator: ClassifierEvaluator, passes: int, turned: _Posed) -> Iterator[_Posed]:
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Turning the test set", total=passes * len(evaluator.dataset))

        def posed(pose: Pose) -> Iterator[tuple[Tensor, Tensor]]:
            for images, labels in turned(pose):
                yield images, labels
                progress.advance(task, len(labels))

        yield posed


def _save(
    evaluator: ClassifierEvaluator,
    out: Path,
    result: RotationResult | RotoScaleResult,
    curves: dict[str, RotationResult],
) -> None:
    save_results(out, result.as_dict())
    degrees = next(iter(curves.values())).degrees
    save_polar_plot(out / "polar.png", degrees, {name: curve.top1 for name, curve in curves.items()})
    if examples := evaluator.alignment_examples():
        before, after, poses = examples
        save_before_after(out / "aligned.png", before, after, [caption(poses[row]) for row in range(len(poses))])
