"""P2PNet's objective, which matches each head to one proposal, and a heatmap loss that speeds it up."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from mmengine.dist import all_reduce, get_world_size
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from ._head import Proposals, anchor_lines


@dataclass(frozen=True)
class MatchingLoss:
    distance_cost: float
    background_weight: float
    point_weight: float

    def __call__(self, proposals: Proposals, heads: Sequence[Tensor]) -> dict[str, Tensor]:
        logits, points = proposals.logits.flatten(1), proposals.points.flatten(1, 2)
        images, chosen, matched = self.match(logits, points, heads)
        targets = torch.zeros_like(logits)
        targets[images, chosen] = 1
        misses = points[images, chosen] - torch.cat(list(heads))[matched]
        weights = torch.where(targets > 0, 1.0, self.background_weight)
        entropy = F.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")
        # DDP averages gradients, so with mean totals the loss is that of one large batch.
        totals = torch.stack([weights.sum(), targets.sum()])
        all_reduce(totals, "sum")
        weight, count = totals.clamp(min=1) / get_world_size()
        return {
            "loss_cls": entropy / weight,
            "loss_point": self.point_weight * misses.square().sum() / count,
        }

    @torch.no_grad()
    def match(self, logits: Tensor, points: Tensor, heads: Sequence[Tensor]) -> Tensor:
        """Pairs at the least total of distance cost less probability, as (3, pairs): image, proposal and head.

        Heads are numbered through the batch. Each copy to or from a GPU makes it wait, so there is one each way.
        """
        counts = [len(true) for true in heads]
        costs = [
            self.distance_cost * torch.cdist(proposed, true, compute_mode="donot_use_mm_for_euclid_dist") - chance
            for proposed, true, chance in zip(points, heads, logits.sigmoid()[..., None], strict=True)
        ]
        # An overflow under AMP must reach the loss, where the gradient scaler deals with it.
        on_host = torch.cat(costs, dim=1).nan_to_num_(0, 0, 0).cpu().numpy()
        pairs = []
        for image, (count, stop) in enumerate(zip(counts, accumulate(counts), strict=True)):
            chosen, matched = linear_sum_assignment(on_host[:, stop - count : stop])
            pairs.append(np.stack([np.full_like(chosen, image), chosen, matched + stop - count]))
        return torch.as_tensor(np.hstack(pairs), device=points.device)


def heatmap_loss(heat: Tensor, heads: Sequence[Tensor], spread: float) -> Tensor:
    """Cross-entropy against a Gaussian of the distance to the nearest head.

    The matching picks another anchor at each step of a young model, whereas this target stands still.
    """
    ys, xs = anchor_lines(heat)
    targets = torch.zeros_like(heat)
    for target, points in zip(targets, heads, strict=True):
        if len(points):
            squares = (xs[:, None] - points[:, 0]).square() + (ys[:, None, None] - points[:, 1]).square()
            target.copy_((squares.amin(dim=-1) / (-2 * spread**2)).exp())
    return F.binary_cross_entropy_with_logits(heat, targets)
