"""The backbone's features of a few turned copies of each photo, computed once."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from mmcanon.canon.scorers import FeatureScorer
from mmcanon.errors import InputError
from mmcanon.geometry import Pose

from ._task import SharedImages, Task

COPIES = 4
_BATCH = 8
_LEAST_PHOTOS = 8


@dataclass(frozen=True)
class FeatureBank:
    """It stays on the CPU, in half precision.

    Args:
        rows: Which of the images are in it, in order.
        tokens: (photos, copies, tokens, channels).
        turns: (photos, copies): by how much each copy was turned, in radians.
    """

    rows: Tensor
    tokens: Tensor
    turns: Tensor

    def __len__(self) -> int:
        return len(self.rows)

    def batches(self, scorer: FeatureScorer, photos: Tensor | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """The standardised tokens and the turns of these photos, or of all, a few at a time."""
        for rows in (torch.arange(len(self)) if photos is None else photos).split(64):
            yield scorer.standardised(self.tokens[rows].to(scorer.device)), self.turns[rows]


def capacity(scorer: FeatureScorer) -> int:
    """How many photos fit into the scorer's memory limit."""
    bytes_a_photo = COPIES * len(scorer.positions) * len(scorer.token_mean) * 2
    count = scorer.memory_mb * 10**6 // bytes_a_photo
    if count < _LEAST_PHOTOS:
        raise InputError(f"memory_mb={scorer.memory_mb} holds the features of only {count} photos: raise it")
    return count


def collect(scorer: FeatureScorer, task: Task, progress: Callable[[float], None]) -> FeatureBank:
    """All the images if they fit. Otherwise the anchors, and then random ones."""
    order = torch.randperm(len(task.images))
    is_anchor = torch.isin(order, torch.tensor(list(task.anchors), dtype=torch.long))
    rows = torch.cat([order[is_anchor], order[~is_anchor]])[: capacity(scorer)].sort().values
    turns = (torch.rand(len(rows), 1) + torch.arange(COPIES) / COPIES) * math.tau
    tokens = torch.empty(len(rows), COPIES, len(scorer.positions), len(scorer.token_mean), dtype=torch.float16)

    def view(photo: Tensor) -> Tensor:
        square = task.square(int(rows[photo]), scorer.view_size).to(scorer.device)
        return scorer.round_view(Pose(turns[photo, 0]).warp_batch(square))  # turning before shrinking blurs less

    def features(part: Tensor) -> Tensor:
        views = torch.cat([view(photo) for photo in part])
        copies = torch.stack([views.rot90(copy, (2, 3)) for copy in range(COPIES)], dim=1)
        return scorer.tokens(copies.flatten(0, 1)).unflatten(0, (-1, COPIES)).half().cpu()

    parts = torch.arange(len(rows)).split(_BATCH)
    found = task.images.map(features, parts) if isinstance(task.images, SharedImages) else map(features, parts)
    for part, values in zip(parts, found, strict=True):
        tokens[part] = values
        progress((int(part[-1]) + 1) / len(rows))
    return FeatureBank(rows, tokens, turns)
