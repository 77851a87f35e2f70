"""Running a canonicalizer over thumbnails, which are (n, size, size, 3) RGB bytes."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from mmcanon.canon import Canonicalizer, Estimate, FeatureScorer, SceneScorer, Scorer
from mmcanon.geometry import Pose

VIEW_SIZE = 96

_MEAN = torch.tensor([123.675, 116.28, 103.53])  # ImageNet's, as in the shipped configs
_STD = torch.tensor([58.395, 57.12, 57.375])
_BATCH = 32

BLACK = -_MEAN / _STD


def view_size(scorer: Scorer | None) -> int:
    """A `FeatureScorer` needs room to turn and enlarge."""
    if isinstance(scorer, SceneScorer):
        return scorer.input_size
    return scorer.input_size * 3 // 2 if isinstance(scorer, FeatureScorer) else VIEW_SIZE


@torch.no_grad()
def estimate_all(canonicalizer: Canonicalizer, views: np.ndarray) -> Estimate:
    """The pose, confidence and prior loss of each view, on the CPU."""
    found = map(canonicalizer.eval().estimate, batches(views, canonicalizer.fill.device))
    poses, confidences, losses = zip(*found, strict=True)
    return Estimate(Pose.cat(poses).to("cpu"), torch.cat(confidences).cpu(), torch.cat(losses).cpu())


def batches(views: np.ndarray, device: torch.device | str = "cpu", rows: np.ndarray | None = None) -> Iterator[Tensor]:
    """These rows, or all."""
    rows = np.arange(len(views)) if rows is None else rows
    return (normalised(views[rows[start : start + _BATCH]]).to(device) for start in range(0, len(rows), _BATCH))


def normalised(views: np.ndarray) -> Tensor:
    return ((torch.tensor(np.asarray(views)) - _MEAN) / _STD).permute(0, 3, 1, 2).contiguous()
