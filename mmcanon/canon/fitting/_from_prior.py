"""Fitting a scorer by the prior that images are upright, with rounds that re-align them as it learns."""

import math
import pickle
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from mmcanon.canon._bootstrap import BootstrapRound
from mmcanon.canon._canonicalizer import Canonicalizer
from mmcanon.canon._copies import subtract_border_color
from mmcanon.canon._matching import match_poses
from mmcanon.canon._posterior import Prior
from mmcanon.canon._table import PoseTable
from mmcanon.canon._verdict import judge
from mmcanon.canon.scorers import BLACK, Scorer
from mmcanon.errors import InputError
from mmcanon.files import atomic_file, data_digest
from mmcanon.geometry import Pose, Spread, frechet_spread

from ._task import Fit, Task, Trainer

_BATCH = 32
_MAX_SAMPLES = 2400  # a larger set lends this many, so training time has a ceiling
_JUDGED = 1000
_BACKBONE_RATE = 1e-3
_PRIOR = Prior(concentration=50, outlier_share=0.05)


@dataclass(frozen=True)
class _Recipe:
    upright: str
    epochs: int
    rounds_after: tuple[float, ...]  # as shares of the training
    rate: float


# A scorer that starts from nothing needs subjects that look alike. A pretrained one needs photos that are upright.
_FROM_SCRATCH = _Recipe("subject", epochs=8, rounds_after=(0.4, 0.6, 0.8, 1.0), rate=1e-2)
_PRETRAINED = _Recipe("photo", epochs=14, rounds_after=(0.6, 1.0), rate=3e-3)


def fit_from_prior(scorer: Scorer, task: Task) -> Fit:
    """Stopped and started again with the same cache, it ends as it would have."""
    order = torch.randperm(len(task.images))
    rows, judged = order[:_MAX_SAMPLES].sort().values, order[-_JUDGED:]
    views = torch.cat([task.squares(part, scorer.view_size).half() for part in rows.split(_BATCH)])
    run = _Run(scorer, views, task.epochs)
    file = task.cache and task.cache / "training.pt"
    digest = data_digest([scorer.arguments(), run.epochs, task.seed, run.views.sum(dtype=torch.float32).item()], [])
    if file and file.exists():
        run.restore(file, digest)
    while run.epoch < run.epochs:
        torch.default_generator.manual_seed(task.seed * 1000 + run.epoch)
        run.run_epoch()
        if file:
            run.save(file, digest)
        task.progress(run.epoch / run.epochs)
    batches = (task.squares(part, scorer.view_size).to(scorer.device) for part in judged.split(_BATCH))
    verdict = judge(run.canonicalizer, batches, is_unseen=~torch.isin(judged, rows))
    return Fit(run.canonicalizer, run.recipe.upright, verdict, rows, spreads=run.spreads)


class _Run:
    def __init__(self, scorer: Scorer, views: Tensor, epochs: int | None) -> None:
        self.recipe = _PRETRAINED if scorer.is_pretrained else _FROM_SCRATCH
        self._learns_scale = len(scorer.scales) > 1
        self.views, self.epoch, self.epochs = views, 0, epochs or self.recipe.epochs * (1 + self._learns_scale)
        self.spreads: list[Spread] = []
        self.canonicalizer = Canonicalizer(scorer, _PRIOR, turned_copies=1, end_to_end=False, fill=BLACK, mirror=True)
        self.canonicalizer.to(scorer.device).eval()
        # Few images are turned, but nearly all differ a little in size.
        self._round = BootstrapRound(fraction=1.0 if self._learns_scale else 0.3, min_confidence=0.7)
        self._table = PoseTable([str(row) for row in range(len(views))])
        backbone = [weight for name, weight in scorer.named_parameters() if name.startswith("backbone.")]
        rest = [weight for name, weight in scorer.named_parameters() if not name.startswith("backbone.")]
        self._trainer = Trainer((rest, self.recipe.rate), (backbone, _BACKBONE_RATE))

    def run_epoch(self) -> None:
        if self.epoch == 0 and self.recipe.upright == "subject":
            matched = match_poses(self.views.split(_BATCH))
            self._table.compose(torch.arange(len(self._table)), matched)
            self.spreads.append(frechet_spread(matched))
        count = len(self.views)
        repeats = min(max(1000 // count, 1), 8)  # a small set would otherwise get too few steps
        batches = (torch.randperm(count * repeats) % count).tensor_split(math.ceil(count * repeats / _BATCH))
        self.canonicalizer.train()
        self._trainer.train(map(self._loss, batches), len(batches), self.epoch, self.epochs)
        self.canonicalizer.eval()
        self.epoch += 1
        if self.epoch in {math.ceil(round(share * self.epochs, 6)) for share in self.recipe.rounds_after}:
            self._realign()

    def save(self, path: Path, digest: str) -> None:
        state = {
            "digest": digest,
            "epoch": self.epoch,
            "spreads": [list(spread) for spread in self.spreads],
            "table": self._table.state_dict(),
            "canonicalizer": self.canonicalizer.state_dict(),
            "optimizer": self._trainer.optimizer.state_dict(),
        }
        with atomic_file(path) as file:
            torch.save(state, file)

    def restore(self, path: Path, digest: str) -> None:
        """The state of another fit is ignored."""
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, EOFError, OSError, RuntimeError):
            raise InputError(f"{path} is damaged: delete it to train from the start") from None
        if state.get("digest") == digest:
            self.epoch, self.spreads = state["epoch"], [Spread(*spread) for spread in state["spreads"]]
            self._table.load_state_dict(state["table"])
            self.canonicalizer.load_state_dict(state["canonicalizer"])
            self._trainer.optimizer.load_state_dict(state["optimizer"])

    def _loss(self, rows: Tensor) -> Tensor:
        """Of these images, aligned as the table says, and then zoomed, shifted and mirrored at random."""
        subjects, ground = subtract_border_color(self.views[rows].float())
        zoom = torch.ones(len(rows)) if self._learns_scale else torch.empty(len(rows)).uniform_(0.9, 1.25)
        jitter = Pose(0, zoom, (torch.rand(len(rows), 2) - 0.5) / 12, torch.rand(len(rows)) < 0.5)
        images = (jitter @ self._table[rows].inverse()).warp_batch(subjects) + ground
        return self.canonicalizer.estimate(images.to(self.canonicalizer.scorer.device)).prior_loss.mean()

    def _realign(self) -> None:
        # The originals are scored, so that no correction shows as a blur or a border.
        without_mirror = Canonicalizer(self.canonicalizer.scorer, fill=BLACK)
        found, confidence, _ = without_mirror.estimate_all(batch.float() for batch in self.views.split(_BATCH))
        left = self._table[:].inverse() @ found @ Pose(0, 1 / found.scale.median())  # or the usual size would drift
        distance = torch.hypot(left.angle, left.scale.log())
        self.spreads.append(self._round.apply(self._table, left, confidence, distance).spread)
