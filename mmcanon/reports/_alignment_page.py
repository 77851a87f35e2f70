"""The report of `mmcanon align`: one page that needs no other file."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmcanon.canon import PoseRow, Verdict
from mmcanon.files import csv_cells
from mmcanon.geometry import Pose, disc, frechet_spread

from ._pages import COLOUR, angle_histogram, picture_url, plot_url, save_page
from ._panels import Panel

_TURNED_DEGREES = 20
_LEAST_CONFIDENCE = 0.5  # of a picture that is offered as an anchor before it is corrected


class Sample(NamedTuple):
    """An image or box that the page can save as an anchor. `key` holds the cells that name it in `poses.csv`."""

    key: Sequence[object]
    row: PoseRow
    is_anchor: bool


@dataclass(frozen=True)
class Findings:
    """`before` holds each image's pose, and `after` the poses found again in aligned images.

    Each panel has the aligned picture beside it, and its `path` is a name in `samples`. `scorer` is None if the
    canonicalizer was given, and `upright` if the scorer has no choice of what it means.
    """

    folder: str
    before: Pose
    after: Pose
    variances: Sequence[float]
    mean_before: np.ndarray
    mean_after: np.ndarray
    at_random: Sequence[Panel]
    most_turned: Sequence[Panel]
    least_certain: Sequence[Panel]
    samples: Mapping[str, Sample]
    key_columns: Sequence[str]
    unreadable: Mapping[str, str]
    verdict: Verdict
    scorer: str | None
    upright: str | None
    reason: str


def save_alignment_page(path: Path, findings: Findings, advice: str) -> None:
    save_page(
        path,
        "alignment.html",
        {
            "picture": picture_url,
            "round_picture": _round_picture,
            "histogram": angle_histogram,
            "curve": _curve,
            "digest": _digest,
        },
        **vars(findings),
        moved=int(findings.before.differs(degrees=0.005).sum()),
        turned=int((findings.before.degrees.abs() > _TURNED_DEGREES).sum()),
        turned_degrees=_TURNED_DEGREES,
        advice=advice,
        spread=frechet_spread,
        places={name: place for place, name in enumerate(findings.samples)},
        anchors=_for_script(findings),
    )


def _for_script(findings: Findings) -> dict[str, Any]:
    """Names reach the script as the bytes of their cells, so it has nothing to quote, guard or encode."""
    drawn = {panel.path for panel in findings.at_random}
    rows = [
        {
            "cells": base64.b64encode(csv_cells(key)).decode(),
            "angle": row.degrees,
            "mirror": row.mirror,
            "saved": is_anchor,
            "typical": name in drawn and (row.confidence is None or row.confidence >= _LEAST_CONFIDENCE),
        }
        for name, (key, row, is_anchor) in findings.samples.items()
    ]
    return {"columns": list(findings.key_columns), "rows": rows, "subjects": findings.upright == "subject"}


def _digest(script: str) -> str:
    """The page's policy lets only this one script run."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _curve(variances: Sequence[float]) -> str:
    figure = Figure(figsize=(3.6, 2.6), layout="constrained")
    axes = figure.add_subplot(xlabel="Round", ylabel="Variance (degrees²)", ylim=(0, 1.1 * max(*variances, 1)))
    axes.plot(range(1, len(variances) + 1), variances, color=COLOUR, marker="o", markersize=4)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return plot_url(figure)


def _round_picture(pixels: np.ndarray) -> str:
    """The disc that a turn keeps, on white."""
    return picture_url(255 + (pixels.astype(np.float32) - 255) * disc((pixels.shape[0], pixels.shape[1]))[..., None])
