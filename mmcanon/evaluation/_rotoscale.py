"""Accuracy and stability while the test images turn and zoom."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch

from mmcanon.errors import InputError
from mmcanon.geometry import Pose

from ._loop import Batches, Predict, evaluate, percent, percent_unchanged
from ._rotation import RotationResult, evenly_spaced, summarise

PAPER_ZOOMS = (1.0, 1.125, 1.25)
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class RotoScaleResult:
    """What the rotoscale suite measured. All shares are in percent.

    Args:
        by_zoom: The rotation suite's result at each factor of zooming out.
        clean: The accuracy on the images as they are.
        stable: The share of images that get the same answer at every turn and zoom.
        scale_error: How far the predicted scale misses a zoom, as a median, if the model predicts scales.
    """

    by_zoom: dict[float, RotationResult]
    clean: float
    stable: float
    scale_error: float | None

    @property
    def mean(self) -> float:
        """The mean accuracy over all turns and zooms."""
        return fmean(result.mean for result in self.by_zoom.values())

    @property
    def samples(self) -> int:
        """The number of test images."""
        return next(iter(self.by_zoom.values())).samples

    def as_dict(self) -> dict[str, Any]:
        """The content of `results.json`."""
        return {
            "version": _FORMAT_VERSION,
            "suite": "rotoscale",
            **{name: getattr(self, name) for name in ("samples", "clean", "mean", "stable", "scale_error")},
            "conditions": [
                {"zoom_out": zoom, **condition}
                for zoom, result in self.by_zoom.items()
                for condition in result.as_dict()["conditions"]
            ],
        }


def rotoscale_suite(
    predict: Predict,
    posed: Callable[[Pose], Batches],
    count: int = 17,
    zoom_out: Sequence[float] = PAPER_ZOOMS,
) -> RotoScaleResult:
    """`rotation_suite` at each of several zooms. The defaults are those of Figure 4 in Schmidt and Stober.

    Args:
        predict: From a batch of images to their (n, classes) scores, or to a `Prediction`.
        posed: From a pose to the test set in that pose, as (images, labels) batches, always in the same order.
        count: The number of turns.
        zoom_out: As in the paper, a factor above 1 makes the subject smaller: 1.25 is a pose whose scale is 0.8.

    Returns:
        The accuracy at each turn and zoom, and how often the answer stays the same.
    """
    if not zoom_out or not all(0 < zoom < math.inf for zoom in zoom_out):
        raise InputError(f"The rotoscale suite needs one or more positive factors, not {list(zoom_out)}")
    degrees = evenly_spaced(count)
    passes = {
        zoom: [evaluate(predict, posed(Pose.from_degrees(turn, 1 / zoom))) for turn in degrees]
        for zoom in dict.fromkeys(zoom_out)
    }
    clean = passes[1][0] if 1 in passes else evaluate(predict, posed(Pose()))
    misses = [one.poses.scale * zoom / clean.poses.scale - 1 for zoom in passes if zoom != 1 for one in passes[zoom]]
    has_scales = bool(misses) and bool((clean.poses.scale != 1).any())
    return RotoScaleResult(
        {zoom: summarise(degrees, turns) for zoom, turns in passes.items()},
        percent(clean.correct),
        percent_unchanged(one for turns in passes.values() for one in turns),
        100 * torch.cat(misses).abs().median().item() if has_scales else None,
    )
