"""The report of `mmcanon align`: one page that needs no other file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmcanon.canon import Verdict
from mmcanon.geometry import Pose, disc, frechet_spread

from ._pages import COLOUR, angle_histogram, picture_url, plot_url, save_page

_TURNED_DEGREES = 20


@dataclass(frozen=True)
class Example:
    path: str
    degrees: float
    confidence: float | None
    before: np.ndarray
    after: np.ndarray


@dataclass(frozen=True)
class Findings:
    """`before` holds each image's pose, and `after` the poses found again in aligned images."""

    folder: str
    before: Pose
    after: Pose
    variances: Sequence[float]
    mean_before: np.ndarray
    mean_after: np.ndarray
    most_turned: Sequence[Example]
    least_certain: Sequence[Example]
    unreadable: Mapping[str, str]
    verdict: Verdict
    at_random: Sequence[Example]


def save_alignment_page(path: Path, findings: Findings, advice: str) -> None:
    save_page(
        path,
        "alignment.html",
        {"picture": picture_url, "round_picture": _round_picture, "histogram": angle_histogram, "curve": _curve},
        **vars(findings),
        turned=int((findings.before.degrees.abs() > _TURNED_DEGREES).sum()),
        turned_degrees=_TURNED_DEGREES,
        advice=advice,
        spread=frechet_spread,
    )


def _curve(variances: Sequence[float]) -> str:
    figure = Figure(figsize=(3.6, 2.6), layout="constrained")
    axes = figure.add_subplot(xlabel="Round", ylabel="Variance (degrees²)", ylim=(0, 1.1 * max(*variances, 1)))
    axes.plot(range(1, len(variances) + 1), variances, color=COLOUR, marker="o", markersize=4)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return plot_url(figure)


def _round_picture(pixels: np.ndarray) -> str:
    """The disc that a turn keeps, on white."""
    return picture_url(255 + (pixels.astype(np.float32) - 255) * disc((pixels.shape[0], pixels.shape[1]))[..., None])
