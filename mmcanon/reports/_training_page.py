"""The report of `mmcanon train`: one page that needs no other file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmcanon.canon import Verdict
from mmcanon.geometry import Pose

from ._pages import angle_histogram, picture_url, plot_url, save_page
from ._panels import Panel

_BYPASSED = "bypassed/"
_MOST_CURVES = 4
_MEANINGS = {
    "accuracy/top1": "Images classified correctly (%)",
    "accuracy/top5": "The right class is among the first five (%)",
    "crowd/mae": "Mean error of the count (people)",
    "crowd/threshold": "The score from which a head counts",
    "reid/mAP": "Mean average precision (%)",
    "reid/rank1": "The first match is the right person (%)",
}

Curve = Sequence[tuple[float, float]]


class Gallery(NamedTuple):
    note: str
    exhibits: Sequence[Panel]
    is_wide: bool = False


@dataclass(frozen=True)
class TrainingRun:
    """Curves run over `unit`. `degrees` holds the pose that was found in each validation image.

    `saved_at` is the checkpoint's place on the curves, if that is known.
    """

    summary: Mapping[str, str]
    unit: str
    losses: Mapping[str, Curve]
    metrics: Mapping[str, Curve]
    checkpoint: str | None
    mistakes: Gallery | None
    poses: Gallery | None
    degrees: Sequence[float]
    verdict: tuple[Verdict, str] | None
    next_steps: Mapping[str, str]
    saved_at: float | None = None


def save_training_page(path: Path, run: TrainingRun) -> None:
    validated = {at for curve in run.metrics.values() for at, _ in curve}
    last_at = max(validated, default=None)
    shown_at = run.saved_at if run.saved_at in validated else last_at
    results = {name: value for name, curve in run.metrics.items() for at, value in curve if at == shown_at}
    own = [name for name in results if not name.startswith(_BYPASSED)]
    # Other figures may have other units, so only the first one's namesakes share its plot.
    plotted = {name: curve for name, curve in run.metrics.items() if name.endswith(own[0]) and len(curve) > 1}
    save_page(
        path,
        "training.html",
        {"thumbnail": picture_url},
        **vars(run),
        results=[(name, _MEANINGS.get(name, ""), results[name], results.get(_BYPASSED + name)) for name in own],
        shown_at=shown_at,
        last_at=last_at,
        has_bypass=len(own) < len(results),
        loss_plot=_plot(run.losses, run.unit, "Loss") if run.losses else None,
        metric_plot=_plot(plotted, run.unit, own[0]) if plotted else None,
        histogram=angle_histogram(Pose.from_degrees(list(run.degrees))) if run.degrees else None,
    )


def _plot(curves: Mapping[str, Curve], unit: str, label: str) -> str:
    figure = Figure(figsize=(5, 3), layout="constrained")
    axes = figure.add_subplot(xlabel=unit)
    axes.set_ylabel(label, parse_math=False)
    shown = dict([*curves.items()][:_MOST_CURVES])
    lines = [axes.plot(*zip(*curve, strict=True), marker="." * (len(curve) < 30))[0] for curve in shown.values()]
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if len(shown) > 1:
        names = ["without the canonicalizer" if name.startswith(_BYPASSED) else name for name in shown]
        legend = figure.legend(lines, names, loc="outside upper center", ncols=3, frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    return plot_url(figure)
