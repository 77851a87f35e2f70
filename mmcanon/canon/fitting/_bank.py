"""The backbone's features of a few turned copies of each photo, computed once."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mmcanon.canon.scorers import FeatureScorer, middle_square, round_view
from mmcanon.errors import InputError
from mmcanon.geometry import Pose

COPIES = 4
_BATCH = 8
_LEAST_PHOTOS = 8


@dataclass(frozen=True)
class FeatureBank:
    """It stays on the CPU, in half precision.

    Args:
        rows: Which of the images are in it, in order.
        tokens: (photos, copies, places, channels).
        turns: (photos, copies): by how much each copy was turned, in radians.
    """

    rows: Tensor
    tokens: Tensor
    turns: Tensor

    def __len__(self) -> int:
        return len(self.rows)

    def batches(self, photos: Tensor | None = None) -> tuple[Tensor, ...]:
        """These photos, or all, in groups that are small enough to work on in full precision."""
        return (torch.arange(len(self)) if photos is None else photos).split(64)


def capacity(scorer: FeatureScorer) -> int:
    """How many photos fit into the scorer's memory limit."""
    bytes_a_photo = COPIES * len(scorer.positions) * len(scorer.token_mean) * 2
    count = scorer.memory_mb * 10**6 // bytes_a_photo
    if count < _LEAST_PHOTOS:
        raise InputError(f"memory_mb={scorer.memory_mb} holds the features of only {count} photos: raise it")
    return count


def collect(
    scorer: FeatureScorer, images: Sequence[Tensor], first: Collection[int], progress: Callable[[float], None]
) -> FeatureBank:
    """All the images if they fit. Otherwise the rows `first`, and then random ones."""
    order = torch.randperm(len(images))
    is_first = torch.isin(order, torch.tensor(list(first), dtype=torch.long))
    rows = torch.cat([order[is_first], order[~is_first]])[: capacity(scorer)].sort().values
    turns = (torch.rand(len(rows), 1) + torch.arange(COPIES) / COPIES) * math.tau
    tokens = torch.empty(len(rows), COPIES, len(scorer.positions), len(scorer.token_mean), dtype=torch.float16)
    for part in torch.arange(len(rows)).split(_BATCH):
        views = torch.stack([_turned_view(scorer, images[int(rows[photo])], turns[photo, 0]) for photo in part])
        copies = torch.stack([views.rot90(copy, (2, 3)) for copy in range(COPIES)], dim=1)
        tokens[part] = scorer.tokens(copies.flatten(0, 1)).unflatten(0, (-1, COPIES)).half().cpu()
        progress((int(part[-1]) + 1) / len(rows))
    return FeatureBank(rows, tokens, turns)


def _turned_view(scorer: FeatureScorer, image: Tensor, angle: Tensor) -> Tensor:
    """Turned before it is shrunk, which blurs less."""
    if not torch.is_tensor(image) or image.ndim != 3 or len(image) != 3 or not image.is_floating_point():
        raise InputError("A FeatureScorer is fitted on normalised (3, height, width) float tensors")
    square = middle_square(image[None].to(scorer.positions.device))
    return round_view(Pose(angle).warp_batch(square), scorer._disc)[0]
