"""What the suites that compare named conditions share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mmcanon.errors import InputError

from ._rotation import Prediction

Predict = Callable[[Any], Tensor | Prediction]
Batches = Iterable[tuple[Any, Tensor]]

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class SuiteResult:
    """What a suite measured. Accuracies and shares are in percent.

    Args:
        suite: Its name.
        samples: The number of test images.
        original: The figures without any change, `top1` among them.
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
    def clean(self) -> float:
        return self.original["top1"]

    @property
    def mean(self) -> float:
        """Top-1 over the conditions, without the original."""
        return self.average(list(self.conditions))["top1"]

    def average(self, names: Sequence[str]) -> dict[str, float]:
        rows = [self.conditions[name] for name in names]
        return {figure: sum(row[figure] for row in rows) / len(rows) for figure in rows[0]}

    def as_dict(self) -> dict[str, Any]:
        """The content of `results.json`."""
        return {
            "version": _FORMAT_VERSION,
            **{name: getattr(self, name) for name in ("suite", "samples", "clean", "mean", "stable", "settings")},
            "original": self.original,
            "conditions": [{"name": name, **figures} for name, figures in self.conditions.items()],
        }


class Answers(NamedTuple):
    """One pass over a test set."""

    best: Tensor  # (n, up to 5) classes, the likeliest first
    labels: Tensor

    @property
    def right(self) -> Tensor:
        return self.best[:, 0] == self.labels

    def accuracies(self) -> dict[str, float]:
        return {"top1": percent(self.right), "top5": percent((self.best == self.labels[:, None]).any(dim=1))}


@torch.no_grad()
def answer(predict: Predict, batches: Batches) -> Answers:
    best, labels = [], []
    for images, batch_labels in batches:
        output = predict(images)
        scores = torch.as_tensor(output.scores if isinstance(output, Prediction) else output)
        best += scores.topk(min(5, scores.shape[1])).indices.tolist()
        labels += torch.as_tensor(batch_labels).tolist()
    if not labels:
        raise InputError("The test set is empty")
    return Answers(torch.tensor(best), torch.tensor(labels))


def stable_share(original: Answers, changed: dict[str, Answers]) -> float:
    for name, answers in changed.items():
        if not torch.equal(answers.labels, original.labels):
            raise InputError(f"{name} must hold the original's images, in the same order")
    return percent(torch.stack([answers.best[:, 0] == original.best[:, 0] for answers in changed.values()]).all(dim=0))


def percent(hits: Tensor) -> float:
    return 100 * int(hits.sum()) / hits.numel()
