"""Accuracy and stability while the test images turn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from mmcanon.errors import InputError
from mmcanon.geometry import Pose

from ._loop import Batches, Outputs, Predict, evaluate, percent, percent_unchanged

_FORMAT_VERSION = 1
_FOLLOWS_WITHIN_DEGREES = 10


@dataclass(frozen=True)
class RotationResult:
    """What the rotation suite measured. All shares are in percent.

    Args:
        degrees: The turns, starting with none.
        top1: The accuracy at each.
        stable: The share of images that get the same answer, right or wrong, at all of them.
        follows: The share of predicted poses that move with the turn to within 10 degrees, if there are poses.
        samples: The number of test images.
        suite: `'quarter'` if the turns moved pixels without resampling.
    """

    degrees: list[float]
    top1: list[float]
    stable: float
    follows: float | None
    samples: int
    suite: str = "rotation"

    @property
    def clean(self) -> float:
        """The accuracy without a turn."""
        return self.top1[0]

    @property
    def mean(self) -> float:
        """The mean accuracy over all turns."""
        return sum(self.top1) / len(self.top1)

    def as_dict(self) -> dict[str, Any]:
        """The content of `results.json`."""
        return {
            "version": _FORMAT_VERSION,
            "suite": self.suite,
            **{name: getattr(self, name) for name in ("samples", "clean", "mean", "stable", "follows")},
            "conditions": [{"degrees": turn, "top1": top1} for turn, top1 in zip(self.degrees, self.top1, strict=True)],
        }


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
    return summarise(degrees, [evaluate(predict, turned(Pose.from_degrees(turn))) for turn in degrees])


def evenly_spaced(count: int) -> list[float]:
    if count < 2:
        raise InputError(f"The rotation suite needs at least 2 angles, not {count}")
    return [360 * step / count for step in range(count)]


def summarise(degrees: list[float], passes: list[Outputs]) -> RotationResult:
    angles = torch.stack([one.poses.angle for one in passes])
    follows = None
    if angles.numel():
        expected = Pose.from_degrees(torch.tensor(degrees)[1:, None]) @ Pose(angles[0])
        follows = percent((Pose(angles[1:]) @ expected.inverse()).degrees.abs() <= _FOLLOWS_WITHIN_DEGREES)
    top1 = [percent(one.correct) for one in passes]
    return RotationResult(degrees, top1, percent_unchanged(passes), follows, len(passes[0].labels))
