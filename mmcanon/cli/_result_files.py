"""Saving a measurement without losing the one before."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from mmcanon.evaluation import SuiteResult

_FILES = ("results.json", "polar.png", "aligned.png")


def require_room_for_results(out: Path) -> None:
    from mmcanon.files import require_own

    require_own("measurement", *(out / name for name in _FILES))


def save_results(out: Path, result: SuiteResult) -> None:
    """Write `results.json`. An earlier one is moved aside with its pictures."""
    from mmcanon.files import make_room, without_local_paths, write_json

    make_room(out, "measurement", *(out / name for name in _FILES))
    write_json(out / "results.json", result.as_dict() | {"settings": without_local_paths(result.settings)})


def save_rotation_pictures(
    out: Path, name: str, result: SuiteResult, examples: tuple[list[np.ndarray], list[np.ndarray], list[str]] | None
) -> None:
    """Write `polar.png`, with a curve for the model `name` or for each zoom, and `aligned.png` of any examples."""
    from mmcanon.reports import save_before_after, save_polar_plot

    by_zoom: dict[float | None, list[float]] = {}
    for row in result.conditions.values():
        by_zoom.setdefault(row.get("zoom_out"), []).append(row["top1"])
    curves = {f"zoomed out by {zoom:.4g}" if zoom else name: top1 for zoom, top1 in by_zoom.items()}
    save_polar_plot(out / "polar.png", sorted({row["degrees"] for row in result.conditions.values()}), curves)
    if examples:
        save_before_after(out / "aligned.png", *examples)
