"""What the suites that compare named conditions share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from mmcanon.errors import InputError

from ._loop import Outputs, percent_unchanged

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
        """Top-1 on the original images."""
        return self.original["top1"]

    @property
    def mean(self) -> float:
        """Top-1 over the conditions, without the original."""
        return self.average(list(self.conditions))["top1"]

    def average(self, names: Sequence[str]) -> dict[str, float]:
        """The mean of each figure over the named conditions."""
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


def stable_share(original: Outputs, changed: dict[str, Outputs]) -> float:
    for name, outputs in changed.items():
        if not torch.equal(outputs.labels, original.labels):
            raise InputError(f"{name} must hold the original's images, in the same order")
    return percent_unchanged([original, *changed.values()])
