"""Saving a measurement without losing the one before."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from mmcanon.evaluation import RotationResult, RotoScaleResult, SuiteResult

_FILES = ("results.json", "polar.png", "aligned.png")


def save_results(out: Path, result: RotationResult | RotoScaleResult | SuiteResult) -> None:
    """Write `results.json`. An earlier one is moved aside with its pictures."""
    from mmcanon.files import EarlierRun, write_json

    earlier = EarlierRun(out)
    earlier.move(*(out / name for name in _FILES))
    if earlier.note:
        print(earlier.note)
    write_json(out / "results.json", result.as_dict())


def save_rotation_pictures(
    out: Path,
    name: str,
    result: RotationResult | RotoScaleResult,
    examples: tuple[list[np.ndarray], list[np.ndarray], list[str]] | None,
) -> None:
    """Write `polar.png`, with a curve for the model `name` or for each zoom, and `aligned.png` of any examples."""
    from mmcanon.evaluation import RotationResult
    from mmcanon.reports import save_before_after, save_polar_plot

    if isinstance(result, RotationResult):
        curves = {name: result}
    else:
        curves = {f"zoomed out by {zoom:.4g}": turns for zoom, turns in result.by_zoom.items()}
    degrees = next(iter(curves.values())).degrees
    save_polar_plot(out / "polar.png", degrees, {label: curve.top1 for label, curve in curves.items()})
    if examples:
        save_before_after(out / "aligned.png", *examples)
