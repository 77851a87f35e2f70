"""Printing what a robustness suite found."""

from collections.abc import Iterator
from typing import Any

from rich.table import Table

from mmcanon.console import print_tables, table
from mmcanon.evaluation import SUBSETS, RotationResult, RotoScaleResult, SuiteResult, TiltRecipe

_HEADINGS = {
    "top1": "Top-1 (%)",
    "top5": "Top-5 (%)",
    "mae": "MAE",
    "rmse": "RMSE",
    "precision@8": "Precision at 8 px (%)",
    "recall@8": "Recall at 8 px (%)",
    "f1@8": "F1 at 8 px (%)",
    "mAP": "mAP (%)",
    "rank1": "Rank-1 (%)",
    "rank5": "Rank-5 (%)",
    "drop": "Drop",
    "error_ratio": "Error ratio",
    "clean": "Unturned (%)",
    "mean": "Mean over rotations (%)",
    "stable": "Stable (%)",
}
_BACKGROUNDS = {"constant": "Black background", "edge": "Edge background"}
_REMARKS = {
    "follows": "{:.1f}% of predicted poses follow the rotation to within 10°.",
    "scale_error": "The predicted scale follows a zoom to within {:.1f}% (median).",
}

Rows = list[tuple[str, dict[str, Any]]]


def print_result(result: SuiteResult) -> None:
    print_tables(*_tables(result))
    if result.stable is None:
        print(f"{result.samples} {'queries' if result.figure == 'mAP' else 'images'} were tested.")
    else:
        print(f"The answer never changes for {result.stable:.1f}% of {result.samples} images.")
    for figure, remark in _REMARKS.items():
        if (value := result.as_dict().get(figure)) is not None:
            print(remark.format(value))


def _tables(result: SuiteResult) -> Iterator[Table]:
    if isinstance(result, RotationResult):
        turns = [(f"{row['degrees']:5.1f}°", row) for row in result.conditions.values()]
        yield _down("Rotation", [*turns, ("mean", {"top1": result.mean})], decimals=1)
    elif isinstance(result, RotoScaleResult):
        zooms = [(f"{zoom:.4g}", turns.as_dict()) for zoom, turns in result.by_zoom.items()]
        yield _down("Zoomed out by", [*zooms, ("all", {"mean": result.mean, "stable": result.stable})], decimals=1)
    elif result.suite in ("perspective", "tilt"):
        known = SUBSETS if result.suite == "perspective" else TiltRecipe(**result.settings).conditions
        for padding_mode, title in _BACKGROUNDS.items():
            if names := [name for name in result.conditions if known[name].padding_mode == padding_mode]:
                yield _across(title, _rows(result, names))
    else:
        yield _down("", _rows(result, list(result.conditions)), decimals=2)


def _rows(result: SuiteResult, names: list[str]) -> Rows:
    conditions = [(name, result.conditions[name]) for name in names]
    return [("Original", result.original), *conditions, ("Average", result.average(names))]


def _across(title: str, columns: Rows) -> Table:
    """As the Möbius paper's Tables 6 and 7 are laid out."""
    across = table(title, *(name for name, _ in columns))
    for figure in columns[0][1]:
        across.add_row(_HEADINGS[figure], *(f"{figures[figure]:.2f}" for _, figures in columns))
    return across


def _down(title: str, rows: Rows, decimals: int) -> Table:
    """The last row sums up the others."""
    shown = [figure for figure in _HEADINGS if any(figure in figures for _, figures in rows)]
    down = table(title, *(_HEADINGS[figure] for figure in shown))
    for name, figures in rows:
        down.add_row(name, *(f"{figures[figure]:.{decimals}f}" if figure in figures else "" for figure in shown))
    down.rows[-2].end_section = True
    return down
