"""P2PNet's objective: each head is matched to one proposal, and the rest are background."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from mmengine.dist import all_reduce, get_world_size
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from ._head import Proposals


@dataclass(frozen=True)
class MatchingLoss:
    distance_cost: float
    background_weight: float
    point_weight: float

    def __call__(self, proposals: Proposals, heads: Sequence[Tensor]) -> dict[str, Tensor]:
        logits, points = proposals.logits.flatten(1), proposals.points.flatten(1, 2)
        targets, misses = torch.zeros_like(logits), []
        for image, true in enumerate(heads):
            chosen, matched = self.match(logits[image], points[image], true)
            targets[image, chosen] = 1
            misses.append(points[image, chosen] - true[matched])
        weights = torch.where(targets > 0, 1.0, self.background_weight)
        entropy = F.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")
        # DDP averages gradients, so with mean totals the loss is that of one large batch.
        totals = torch.stack([weights.sum(), targets.sum()])
        all_reduce(totals, "sum")
        weight, count = totals.clamp(min=1) / get_world_size()
        return {
            "loss_cls": entropy / weight,
            "loss_point": self.point_weight * torch.cat(misses).square().sum() / count,
        }

    @torch.no_grad()
    def match(self, logits: Tensor, points: Tensor, heads: Tensor) -> tuple[Tensor, Tensor]:
        """The indices of the paired proposals and heads, at the least total of distance cost less probability."""
        distances = torch.cdist(points, heads, compute_mode="donot_use_mm_for_euclid_dist")
        cost = self.distance_cost * distances - logits.sigmoid()[:, None]
        # An overflow under AMP must reach the loss, where the gradient scaler deals with it.
        chosen, matched = linear_sum_assignment(cost.nan_to_num(0, 0, 0).cpu().numpy())
        return torch.as_tensor(chosen, device=points.device), torch.as_tensor(matched, device=points.device)
