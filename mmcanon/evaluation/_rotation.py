"""Accuracy and stability while the test images turn."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.geometry import Pose

_FORMAT_VERSION = 1
_FOLLOWS_WITHIN_DEGREES = 10


class Prediction(NamedTuple):
    """The (n, classes) scores of a batch and, from a canonicalized model, its poses."""

    scores: Tensor
    pose: Pose | None = None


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
        return self.top1[0]

    @property
    def mean(self) -> float:
        return sum(self.top1) / len(self.top1)

    def as_dict(self) -> dict[str, Any]:
        """The content of `results.json`."""
        return {
            "version": _FORMAT_VERSION,
            "suite": self.suite,
            **{name: getattr(self, name) for name in ("samples", "clean", "mean", "stable", "follows")},
            "conditions": [{"degrees": turn, "top1": top1} for turn, top1 in zip(self.degrees, self.top1, strict=True)],
        }


def rotation_suite(
    predict: Callable[[Any], Tensor | Prediction],
    turned: Callable[[Pose], Iterable[tuple[Any, Tensor]]],
    count: int = 17,
) -> RotationResult:
    """Test at `count` evenly spaced turns. Of the paper's 17, only the first lines up with the pixel grid.

    Args:
        predict: From a batch of images to their class scores, or to a `Prediction`.
        turned: From a pose to the test set in that pose, as (images, labels) batches, always in the same order.
        count: The number of turns.
    """
    degrees = evenly_spaced(count)
    return summarise(degrees, [one_pass(predict, turned(Pose.from_degrees(turn))) for turn in degrees])


class Pass(NamedTuple):
    """One run over the test set. `poses` is empty if the model gives none."""

    answers: Tensor
    labels: Tensor
    poses: Pose


def evenly_spaced(count: int) -> list[float]:
    if count < 2:
        raise InputError(f"The rotation suite needs at least 2 angles, not {count}")
    return [360 * step / count for step in range(count)]


def summarise(degrees: list[float], passes: list[Pass]) -> RotationResult:
    answers, angles = torch.stack([one.answers for one in passes]), torch.stack([one.poses.angle for one in passes])
    follows = None
    if angles.numel():
        expected = Pose.from_degrees(torch.tensor(degrees)[1:, None]) @ Pose(angles[0])
        follows = percent((Pose(angles[1:]) @ expected.inverse()).degrees.abs() <= _FOLLOWS_WITHIN_DEGREES)
    top1 = [percent(one.answers == one.labels) for one in passes]
    return RotationResult(degrees, top1, percent((answers == answers[0]).all(dim=0)), follows, answers.shape[1])


@torch.no_grad()
def one_pass(predict: Callable[[Any], Tensor | Prediction], batches: Iterable[tuple[Any, Tensor]]) -> Pass:
    answers: list[int] = []
    labels: list[int] = []
    poses = [Pose([])]
    for images, batch_labels in batches:
        output = predict(images)
        scores, pose = output if isinstance(output, Prediction) else Prediction(output)
        answers += torch.as_tensor(scores).argmax(dim=1).tolist()
        labels += torch.as_tensor(batch_labels).tolist()
        if pose is not None:
            poses.append(pose.to("cpu"))
    if not answers:
        raise InputError("The test set is empty")
    return Pass(torch.tensor(answers), torch.tensor(labels), Pose.cat(poses))


def percent(hits: Tensor) -> float:
    return 100 * int(hits.sum()) / hits.numel()
