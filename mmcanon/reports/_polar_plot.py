"""Accuracy by angle, as in the paper's Figure 3: a robust model draws a wide circle."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mmcanon.files import atomic_path


def save_polar_plot(path: Path, degrees: Sequence[float], accuracies: Mapping[str, Sequence[float]]) -> None:
    """Draw one closed curve, in percent, for each named model."""
    figure = Figure(figsize=(5, 5.4), dpi=130, layout="constrained")
    axes = figure.add_subplot(projection="polar", theta_offset=np.pi / 2)
    angles = np.deg2rad([*degrees, degrees[0]])
    curves = []
    for values in accuracies.values():
        curves += axes.plot(angles, [*values, values[0]], marker="o", markersize=3, clip_on=False)
        axes.fill(angles, [*values, values[0]], color=curves[-1].get_color(), alpha=0.1)
    axes.set_ylim(0, 100)
    axes.set_title("Top-1 accuracy (%) by rotation")
    for label in figure.legend(curves, list(accuracies), loc="outside lower center", frameon=False).get_texts():
        label.set_parse_math(False)
    with atomic_path(path) as partial:
        figure.savefig(partial)
