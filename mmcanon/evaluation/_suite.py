"""The runner and the result that all suites share.

A suite is a list of conditions and the figures that it draws from them. A condition, such as a pose or a subset's
name, knows nothing of the model: only `evaluate` and its `Outputs` are particular to classifiers.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from mmcanon.console import track
from mmcanon.errors import InputError
from mmcanon.geometry import Pose

_FORMAT_VERSION = 1
_Condition = TypeVar("_Condition")


class Prediction(NamedTuple):
    """What a model says of a batch of images.

    Attributes:
        scores: The (n, classes) scores, as logits or probabilities.
        pose: The n poses that a canonicalized model found, or None.
    """

    scores: Tensor
    pose: Pose | None = None


Predict = Callable[[Any], Tensor | Prediction]
Batches = Iterable[tuple[Any, Tensor]]


class Outputs(NamedTuple):
    """What a model said of a whole test set. `poses` is empty if it gives none."""

    top5: Tensor  # (n, up to 5) classes, the likeliest first
    labels: Tensor
    poses: Pose

    @property
    def top1(self) -> Tensor:
        return self.top5[:, 0]

    @property
    def correct(self) -> Tensor:
        return self.top1 == self.labels

    @property
    def accuracy(self) -> float:
        return percent(self.correct)

    def accuracies(self) -> dict[str, float]:
        return {"top1": self.accuracy, "top5": percent((self.top5 == self.labels[:, None]).any(dim=1))}


@dataclass(frozen=True)
class SuiteResult:
    """What a suite measured. Accuracies and shares are in percent.

    Args:
        suite: Its name.
        samples: The number of test images.
        original: The figures without any change. The first is the main one: `top1`, or else `mae` or `mAP`.
        conditions: The figures under each condition, by its name.
        stable: The share of images that get the same answer under all conditions, where each has the same images.
        settings: How the conditions were made.
    """

    suite: str
    samples: int
    original: dict[str, float]
    conditions: dict[str, dict[str, float]]
    stable: float | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def figure(self) -> str:
        """The name of the main figure."""
        return "top1" if "top1" in self.original else next(iter(self.original))

    @property
    def clean(self) -> float:
        """The main figure on the original images."""
        return self.original[self.figure]

    @property
    def mean(self) -> float:
        """The main figure over the conditions, without the original."""
        return self.average(list(self.conditions))[self.figure]

    def average(self, names: Sequence[str]) -> dict[str, float]:
        """The mean of each figure over the named conditions."""
        rows = [self.conditions[name] for name in names]
        return {figure: sum(row[figure] for row in rows) / len(rows) for figure in rows[0]}

    def as_dict(self) -> dict[str, Any]:
        """The content of `results.json`."""
        summary = {name: getattr(self, name) for name in ("suite", "samples", "clean", "mean", "stable")}
        return {"version": _FORMAT_VERSION, **summary, **self._details()}

    def _details(self) -> dict[str, Any]:
        conditions = [{"name": name, **figures} for name, figures in self.conditions.items()]
        return {"settings": self.settings, "original": self.original, "conditions": conditions}


def run_suite(
    predict: Predict, batches: Callable[[_Condition], Batches], conditions: Sequence[_Condition]
) -> list[Outputs]:
    """One pass over the test set under each condition, with a progress bar on a terminal."""
    passes: list[Outputs] = []
    for number, condition in enumerate(conditions, start=1):
        passes.append(evaluate(predict, track(batches(condition), f"Pass {number} of {len(conditions)}")))
        if not torch.equal(passes[-1].labels, passes[0].labels):
            raise InputError(f"{condition} must hold the original's images, in the same order")
    return passes


@torch.no_grad()
def evaluate(predict: Predict, batches: Batches) -> Outputs:
    """Of classes with equal scores, the first wins."""
    top5, labels, poses = [], [], [Pose([])]
    for images, batch_labels in batches:
        output = predict(images)
        scores, pose = output if isinstance(output, Prediction) else Prediction(output)
        top5 += torch.as_tensor(scores).argsort(dim=1, descending=True, stable=True)[:, :5].tolist()
        labels += torch.as_tensor(batch_labels).tolist()
        if pose is not None:
            poses.append(pose.to("cpu"))
    if not labels:
        raise InputError("The test set is empty")
    return Outputs(torch.tensor(top5), torch.tensor(labels), Pose.cat(poses))


def percent(hits: Tensor) -> float:
    return 100 * int(hits.sum()) / hits.numel()


def percent_unchanged(passes: Iterable[Outputs]) -> float:
    """The share of images that get the same answer in all passes."""
    answers = torch.stack([outputs.top1 for outputs in passes])
    return percent((answers == answers[0]).all(dim=0))
