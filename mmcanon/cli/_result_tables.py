"""Printing what a robustness suite found."""

from rich.table import Table

from mmcanon.console import print_tables, table
from mmcanon.evaluation import SUBSETS, RotationResult, RotoScaleResult, SuiteResult, TiltRecipe

_HEADINGS = {"top1": "Top-1 (%)", "top5": "Top-5 (%)", "drop": "Drop", "error_ratio": "Error ratio"}
_BACKGROUNDS = {"constant": "Black background", "edge": "Edge background"}


def print_result(result: RotationResult | RotoScaleResult | SuiteResult) -> None:
    if isinstance(result, RotationResult):
        _print_rotation(result)
    elif isinstance(result, RotoScaleResult):
        _print_rotoscale(result)
    else:
        _print_conditions(result)


def _print_rotation(result: RotationResult) -> None:
    turns = table("Rotation", "Top-1 (%)")
    for degrees, top1 in zip(result.degrees, result.top1, strict=True):
        turns.add_row(f"{degrees:5.1f}°", f"{top1:.1f}")
    turns.add_section()
    turns.add_row("mean", f"{result.mean:.1f}")
    print_tables(turns)
    print(f"The answer never changes for {result.stable:.1f}% of {result.samples} images.")
    if result.follows is not None:
        print(f"{result.follows:.1f}% of predicted poses follow the rotation to within 10°.")


def _print_rotoscale(result: RotoScaleResult) -> None:
    zooms = table("Zoomed out by", "Unturned (%)", "Mean over rotations (%)", "Stable (%)")
    for zoom, turns in result.by_zoom.items():
        zooms.add_row(f"{zoom:.4g}", *(f"{figure:.1f}" for figure in (turns.clean, turns.mean, turns.stable)))
    zooms.add_section()
    zooms.add_row("all", "", f"{result.mean:.1f}", f"{result.stable:.1f}")
    print_tables(zooms)
    if result.scale_error is not None:
        print(f"The predicted scale follows a zoom to within {result.scale_error:.1f}% (median).")


def _print_conditions(result: SuiteResult) -> None:
    if result.suite in ("perspective", "tilt"):
        known = SUBSETS if result.suite == "perspective" else TiltRecipe(**result.settings).conditions
        for padding_mode, title in _BACKGROUNDS.items():
            if names := [name for name in result.conditions if known[name].padding_mode == padding_mode]:
                print_tables(_across(title, result, names))
    else:
        print_tables(_down(result))
    if result.stable is None:
        print(f"{result.samples} images were counted.")
    else:
        print(f"The answer never changes for {result.stable:.1f}% of {result.samples} images.")


def _rows(result: SuiteResult, names: list[str]) -> list[tuple[str, dict[str, float]]]:
    conditions = [(name, result.conditions[name]) for name in names]
    return [("Original", result.original), *conditions, ("Average", result.average(names))]


def _across(title: str, result: SuiteResult, names: list[str]) -> Table:
    """As the paper's Tables 6 and 7 are laid out."""
    columns = _rows(result, names)
    across = table(title, *(name for name, _ in columns))
    for figure in result.original:
        across.add_row(_HEADINGS[figure], *(f"{figures[figure]:.2f}" for _, figures in columns))
    return across


def _down(result: SuiteResult) -> Table:
    rows = _rows(result, list(result.conditions))
    shown = [figure for figure in _HEADINGS if figure in rows[-1][1]]
    down = table("", *(_HEADINGS[figure] for figure in shown))
    for name, figures in rows:
        down.add_row(name, *(f"{figures[figure]:.2f}" if figure in figures else "" for figure in shown))
    return down
