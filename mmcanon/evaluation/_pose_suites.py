"""Accuracy and stability while the test images turn and zoom."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from mmcanon.errors import InputError
from mmcanon.geometry import Pose

from ._suite import Batches, Outputs, Predict, SuiteResult, percent, percent_unchanged, run_suite

PAPER_ZOOMS = (1.0, 1.125, 1.25)
_FOLLOWS_WITHIN_DEGREES = 10


@dataclass(frozen=True, kw_only=True)
class RotationResult(SuiteResult):
    """The `SuiteResult` of the rotation suite. Each condition has `degrees` and `top1`.

    Args:
        follows: The share of predicted poses that move with the turn to within 10 degrees, if there are poses.
    """

    follows: float | None

    @property
    def degrees(self) -> list[float]:
        """The turns, starting with none."""
        return [figures["degrees"] for figures in self.conditions.values()]

    @property
    def top1(self) -> list[float]:
        """The accuracy at each turn."""
        return [figures["top1"] for figures in self.conditions.values()]

    def _details(self) -> dict[str, Any]:
        return {"follows": self.follows, "conditions": list(self.conditions.values())}


@dataclass(frozen=True, kw_only=True)
class RotoScaleResult(SuiteResult):
    """The `SuiteResult` of the rotoscale suite. Each condition has `zoom_out`, `degrees` and `top1`.

    Args:
        by_zoom: The rotation suite's result at each factor of zooming out.
        scale_error: How far the predicted scale misses a zoom, as a median, if the model predicts scales.
    """

    by_zoom: dict[float, RotationResult]
    scale_error: float | None

    def _details(self) -> dict[str, Any]:
        return {"scale_error": self.scale_error, "conditions": list(self.conditions.values())}


def rotation_suite(predict: Predict, turned: Callable[[Pose], Batches], count: int = 17) -> RotationResult:
    """Test at `count` evenly spaced turns. Of Schmidt and Stober's 17, only the first lines up with the pixel grid.

    Args:
        predict: From a batch of images to their class scores, or to a `Prediction`.
        turned: From a pose to the test set in that pose, as (images, labels) batches, always in the same order.
        count: The number of turns.

    Returns:
        The accuracy at each turn, and how often the answer stays the same.
    """
    degrees = evenly_spaced(count)
    return _summarise(degrees, run_suite(predict, turned, [Pose.from_degrees(turn) for turn in degrees]))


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
    grid = [(zoom, turn) for zoom in zoom_out for turn in degrees]
    conditions = list(dict.fromkeys([(1, 0), *grid]))  # the unchanged images are tested even if the grid lacks them
    poses = [Pose.from_degrees(turn, 1 / zoom) for zoom, turn in conditions]
    passes = dict(zip(conditions, run_suite(predict, posed, poses), strict=True))
    clean = passes[1, 0]
    by_zoom = {zoom: _summarise(degrees, [passes[zoom, turn] for turn in degrees]) for zoom in zoom_out}
    figures = {
        f"{name}, zoomed out by {zoom}": {"zoom_out": zoom, **row}
        for zoom, result in by_zoom.items()
        for name, row in result.conditions.items()
    }
    misses = [one.poses.scale * zoom / clean.poses.scale - 1 for (zoom, _), one in passes.items() if zoom != 1]
    scale_error = None
    if misses and (clean.poses.scale != 1).any():
        scale_error = 100 * torch.cat(misses).abs().median().item()
    original, stable = {"top1": clean.accuracy}, percent_unchanged(passes[condition] for condition in grid)
    return RotoScaleResult(
        "rotoscale", len(clean.labels), original, figures, stable, by_zoom=by_zoom, scale_error=scale_error
    )


def evenly_spaced(count: int) -> list[float]:
    if count < 2:
        raise InputError(f"The rotation suite needs at least 2 angles, not {count}")
    return [360 * step / count for step in range(count)]


def _summarise(degrees: list[float], passes: list[Outputs]) -> RotationResult:
    angles = torch.stack([one.poses.angle for one in passes])
    follows = None
    if angles.numel():
        expected = Pose.from_degrees(torch.tensor(degrees)[1:, None]) @ Pose(angles[0])
        follows = percent((Pose(angles[1:]) @ expected.inverse()).degrees.abs() <= _FOLLOWS_WITHIN_DEGREES)
    figures = {f"{turn:g}°": {"degrees": turn, "top1": one.accuracy} for turn, one in zip(degrees, passes, strict=True)}
    original, stable = {"top1": passes[0].accuracy}, percent_unchanged(passes)
    return RotationResult("rotation", len(passes[0].labels), original, figures, stable, follows=follows)
