"""What every way of fitting shares: its inputs, its result, and the training loop."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mmcanon.canon._canonicalizer import Canonicalizer
from mmcanon.canon._photo import scorer_input
from mmcanon.canon._verdict import Verdict
from mmcanon.canon.scorers import Reading, middle_square
from mmcanon.errors import InputError
from mmcanon.files import read_image
from mmcanon.geometry import Spread


class SharedImages(Sequence[Any]):
    """Images on which several processes fit alike, with one seed. They share the work of finding the features."""

    @abstractmethod
    def map(self, function: Callable[[Any], Any], parts: Sequence[Any]) -> Iterator[Any]:
        """Every process gets all the results in order, though it computes only some."""


@dataclass(frozen=True)
class Task:
    """The checked arguments of `fit_scorer`."""

    images: Sequence[Any] | np.ndarray
    upright: str
    anchors: Mapping[int, float]
    rounds: int | None
    epochs: int | None
    seed: int
    progress: Callable[[float], None]
    cache: Path | None

    def square(self, row: int, size: int) -> Tensor:
        """(1, 3, side, side): the middle of one image, normalised. A photo is shrunk to `size`, and a tensor is not."""
        image = self.images[row]
        if isinstance(image, str | Path):
            image = read_image(Path(image))
        if not isinstance(image, Tensor):
            return scorer_input(image, size)
        if image.ndim != 3 or not image.is_floating_point():
            raise InputError("A scorer is fitted on normalised (3, height, width) float tensors, or on photos")
        return middle_square(image[None])

    def squares(self, rows: Tensor, size: int) -> Tensor:
        """(n, 3, size, size), on the CPU."""
        squares = (self.square(row, size).cpu().float() for row in rows.tolist())
        return torch.cat([F.interpolate(square, size, mode="bilinear", antialias=True) for square in squares])


@dataclass(frozen=True)
class Fit:
    """What fitting found out.

    Args:
        canonicalizer: The fitted scorer in evaluation mode, with the options that suit images like these.
        upright: `'photo'` or `'subject'`, as given or chosen.
        verdict: Whether a common pose was found.
        rows: The images that were learnt from.
        reading: For a `FeatureScorer`, of those images, each by a head that had not learnt from it.
        spreads: For each round, of the poses that were left once the earlier rounds' were undone.
        reason: Why `'auto'` chose that meaning of upright.
    """

    canonicalizer: Canonicalizer
    upright: str
    verdict: Verdict
    rows: Tensor
    reading: Reading | None = None
    spreads: list[Spread] = field(default_factory=list)
    reason: str = ""

    @property
    def leave_alone(self) -> float:
        """The value of this `Canonicalizer` option that suits images like these."""
        return self.canonicalizer.leave_alone


class Trainer:
    """AdamW, whose rates rise for the share `warm_up` of a schedule, and then fall along a cosine.

    `groups` pairs parameters with their highest rate.
    """

    def __init__(self, *groups: tuple[Iterable[Tensor], float], warm_up: float = 0.08) -> None:
        self._rates, self._warm_up = [rate for _, rate in groups], warm_up
        self.optimizer = torch.optim.AdamW([{"params": list(group)} for group, _ in groups], weight_decay=0.05)

    @torch.enable_grad()
    def train(self, losses: Iterable[Tensor], steps: int, part: int = 0, parts: int = 1) -> None:
        """Take a step on each of these lazy losses. They make up one of the schedule's equal `parts`."""
        for step, loss in enumerate(losses):
            done = (part + (step + 0.5) / steps) / parts
            share = min(done / self._warm_up, (1 + math.cos(math.pi * done)) / 2)
            for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
                group["lr"] = share * rate
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
