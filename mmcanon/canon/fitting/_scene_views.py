"""The views of upright photos from which a `SceneScorer` learns, as the backbone's tokens."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms import v2

from mmcanon.canon.scorers import IMAGENET_MEAN, IMAGENET_STD, SceneScorer, middle_square, round_view
from mmcanon.geometry import Pose

_NORMALISE = v2.Compose([v2.PILToTensor(), v2.ToDtype(torch.float32, True), v2.Normalize(IMAGENET_MEAN, IMAGENET_STD)])
# Crops are stretched either way, so that a squashed frame says nothing about the way up.
_VARY = v2.Compose(
    [
        v2.RandomResizedCrop(224, scale=(0.5, 1), ratio=(2 / 3, 3 / 2)),
        v2.RandomHorizontalFlip(),
        v2.ColorJitter(0.3, 0.3, 0.3),
        v2.RandomGrayscale(0.1),
    ]
)


class SceneViews(NamedTuple):
    """One view of each photo at four quarter turns: (photos, 4, places, channels) tokens, and (photos, 4) angles."""

    tokens: Tensor
    angles: Tensor


def scene_views(scorer: SceneScorer, photos: Sequence[Image.Image], is_round: bool, is_varied: bool) -> SceneViews:
    """A round view starts at a random angle, and a square one upright."""
    starts = torch.rand(len(photos)) * math.tau * is_round
    tokens = []
    for photo, start in zip(photos, starts, strict=True):
        square = middle_square(_NORMALISE(_VARY(photo) if is_varied else photo)[None])
        mask = scorer._disc if is_round else torch.ones_like(scorer._disc)
        view = round_view(Pose(start).warp_batch(square), mask)
        tokens.append(scorer.tokens(torch.cat([view.rot90(turn, (2, 3)) for turn in range(4)])).bfloat16())
    return SceneViews(torch.stack(tokens), starts[:, None] + torch.arange(4) * math.tau / 4)
