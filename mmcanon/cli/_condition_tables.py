"""Showing what the perspective, tilt, ImageNet-E and ImageNet-X suites found."""

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from mmcanon.evaluation import SUBSETS, SuiteResult, TiltRecipe

_HEADINGS = {"top1": "Top-1 (%)", "top5": "Top-5 (%)", "drop": "Drop", "error_ratio": "Error ratio"}
_BACKGROUNDS = {"constant": "Black background", "edge": "Edge background"}


def print_conditions(result: SuiteResult) -> None:
    if result.suite in ("perspective", "tilt"):
        known = SUBSETS if result.suite == "perspective" else TiltRecipe(**result.settings).conditions
        for padding_mode, title in _BACKGROUNDS.items():
            if names := [name for name in result.conditions if known[name].padding_mode == padding_mode]:
                Console().print(_across(title, result, names))
    else:
        Console().print(_down(result))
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
    table = Table(title, *(Column(name, justify="right") for name, _ in columns), box=box.SIMPLE)
    for figure in result.original:
        table.add_row(_HEADINGS[figure], *(f"{figures[figure]:.2f}" for _, figures in columns))
    return table


def _down(result: SuiteResult) -> Table:
    rows = _rows(result, list(result.conditions))
    shown = [figure for figure in _HEADINGS if figure in rows[-1][1]]
    table = Table("", *(Column(_HEADINGS[figure], justify="right") for figure in shown), box=box.SIMPLE)
    for name, figures in rows:
        table.add_row(Text(name), *(f"{figures[figure]:.2f}" if figure in figures else "" for figure in shown))
    return table
