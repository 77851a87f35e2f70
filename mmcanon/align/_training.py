"""Training a canonicalizer on small views of a folder: the prior, and rounds of re-alignment."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmcanon.canon import (
    BootstrapRound,
    Canonicalizer,
    OrbitScorer,
    PolarScorer,
    PoseTable,
    Prior,
    match_poses,
    subtract_border_color,
)
from mmcanon.errors import InputError
from mmcanon.geometry import Pose, Spread, frechet_spread

from ._views import BLACK, batches, estimate_all, normalised

_BATCH = 32
_MAX_SAMPLES = 2400  # a larger folder lends this many, so training time has a ceiling


@dataclass(frozen=True)
class _Recipe:
    epochs: int
    rounds_after: tuple[float, ...]  # as shares of the training
    backbone_rate: float
    rate: float


_RECIPES = {
    "polar": _Recipe(epochs=8, rounds_after=(0.4, 0.6, 0.8, 1.0), backbone_rate=0, rate=1e-2),
    "pretrained": _Recipe(epochs=14, rounds_after=(0.6, 1.0), backbone_rate=1e-3, rate=3e-3),
}


class Training:
    """One run, an epoch at a time. Stopped and restored, it ends as it would have.

    Args:
        views: (n, size, size, 3) RGB bytes.
        scorer: `'polar'` for centred subjects in any poses, or `'pretrained'` for mostly upright, cluttered photos.
        scale: Learn the subjects' size too. Only the polar scorer can.
    """

    def __init__(
        self,
        views: np.ndarray,
        scorer: str = "polar",
        seed: int = 0,
        epochs: int | None = None,
        scale: bool = False,
        device: torch.device | str = "cpu",
    ) -> None:
        if scorer not in _RECIPES or (scale and scorer != "polar"):
            raise InputError(
                f"The scorer must be {'polar to learn scale' if scale else 'polar or pretrained'}, not {scorer!r}"
            )
        self._recipe, self._seed = _RECIPES[scorer], seed
        self.epochs, self.epoch = self._recipe.epochs * (2 if scale else 1) if epochs is None else epochs, 0
        if self.epochs < 1:
            raise InputError(f"epochs must be 1 or more, not {epochs}")
        # Few images are turned, but nearly all differ a little in size.
        self._round = BootstrapRound(fraction=1.0 if scale else 0.3, min_confidence=0.7)
        self.spreads: list[Spread] = []
        self._views = views[training_rows(len(views), seed)]
        self._table = PoseTable([str(row) for row in range(len(self._views))])
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.canonicalizer = _canonicalizer(scorer, scale).to(device).eval()
        named = list(self.canonicalizer.scorer.named_parameters())
        groups = [[value for name, value in named if name.startswith("backbone.") == side] for side in (False, True)]
        self._optimizer = torch.optim.AdamW([{"params": group} for group in groups], weight_decay=0.05, fused=True)

    def run_epoch(self) -> None:
        if self.epoch == 0 and isinstance(self.canonicalizer.scorer, PolarScorer):
            matched = match_poses(batches(self._views))
            self._table.compose(torch.arange(len(self._table)), matched)
            self.spreads.append(frechet_spread(matched))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self._seed * 1000 + self.epoch)
            self._learn()
        self.epoch += 1
        if self.epoch in {math.ceil(round(share * self.epochs, 6)) for share in self._recipe.rounds_after}:
            self._realign()

    def state_dict(self) -> dict[str, Any]:
        return {
            "epoch": self.epoch,
            "spreads": [list(spread) for spread in self.spreads],
            "table": self._table.state_dict(),
            "canonicalizer": self.canonicalizer.state_dict(),
            "optimizer": self._optimizer.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.epoch, self.spreads = state["epoch"], [Spread(*spread) for spread in state["spreads"]]
        self._table.load_state_dict(state["table"])
        self.canonicalizer.load_state_dict(state["canonicalizer"])
        self._optimizer.load_state_dict(state["optimizer"])

    def _learn(self) -> None:
        count = len(self._views)
        repeats = min(max(1000 // count, 1), 8)  # a small folder would otherwise get too few steps
        steps = (torch.randperm(count * repeats) % count).tensor_split(math.ceil(count * repeats / _BATCH))
        self.canonicalizer.train()
        for step, rows in enumerate(steps):
            progress = (self.epoch + (step + 0.5) / len(steps)) / self.epochs
            share = min(progress / 0.08, (1 + math.cos(math.pi * progress)) / 2)
            rates = self._recipe.rate, self._recipe.backbone_rate
            for group, rate in zip(self._optimizer.param_groups, rates, strict=True):
                group["lr"] = share * rate
            self._optimizer.zero_grad()
            self.canonicalizer.estimate(self._augmented(rows).to(self.canonicalizer.fill)).prior_loss.mean().backward()
            self._optimizer.step()
        self.canonicalizer.eval()

    def _augmented(self, rows: Tensor) -> Tensor:
        """Aligned as the table says, then zoomed, shifted and mirrored at random."""
        subjects, ground = subtract_border_color(normalised(self._views[rows.numpy()]))
        learns_scale = len(self.canonicalizer.scorer.scales) > 1
        zoom = torch.ones(len(rows)) if learns_scale else torch.empty(len(rows)).uniform_(0.9, 1.25)
        aligned = (Pose(0, zoom) @ self._table[rows].inverse()).warp_batch(subjects)
        shifts = torch.randint(-4, 5, (len(rows), 2)).tolist()
        moved = torch.stack([image.roll(shift, (1, 2)) for image, shift in zip(aligned, shifts, strict=True)])
        return torch.where(torch.rand(len(rows), 1, 1, 1) < 0.5, moved, moved.flip(-1)) + ground

    def _realign(self) -> None:
        # The originals are scored, so that no correction shows as a blur or a border.
        quick = Canonicalizer(copy.deepcopy(self.canonicalizer.scorer), fill=self.canonicalizer.fill)
        if isinstance(quick.scorer, OrbitScorer):
            quick.scorer.turns = 2
        found, confidence, _ = estimate_all(quick, self._views)
        left = self._table[:].inverse() @ found @ Pose(0, 1 / found.scale.median())  # or the usual size would drift
        distance = torch.hypot(left.angle, left.scale.log())
        self.spreads.append(self._round.apply(self._table, left, confidence, distance).spread)


def training_rows(count: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(count)[:_MAX_SAMPLES])


def _canonicalizer(scorer: str, scale: bool) -> Canonicalizer:
    is_polar = scorer == "polar"
    network = (
        PolarScorer(augment=True, scales=11 if scale else 1)
        if is_polar
        else OrbitScorer(input_size=80, stage=-2, frozen=["conv1", "bn1", "layer1"])
    )
    prior = Prior(concentration=50, outlier_share=0.05)
    return Canonicalizer(network, prior, turned_copies=1, end_to_end=False, fill=BLACK, mirror=True)
