"""A belief about how an image is turned, and the prior that says it is upright."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.geometry import Pose

_WINDOW = math.radians(22.5)  # either side of the peak


class Posterior:
    """For each of n images, a distribution over evenly spaced angles (equation 2).

    Bin k of `logits` (n, bins) stands for the angle `origin + k * 360 / bins` degrees. If `continuous`,
    the bins sample a density over all angles; otherwise they are the only angles there are.
    """

    def __init__(self, logits: Tensor, continuous: bool = True, origin: Pose | None = None) -> None:
        self.log_probabilities = logits.float().log_softmax(dim=1)
        self._best_bin = logits.argmax(dim=1, keepdim=True)
        self.continuous = continuous
        self.step = math.tau / logits.shape[1]
        angles = torch.arange(logits.shape[1], device=logits.device) * self.step
        self.angles = Pose(angles if origin is None else angles + origin.angle[:, None]).angle.expand_as(logits)

    def peak(self) -> tuple[Pose, Tensor]:
        """The likeliest pose, and the confidence in it: the mass within 22.5 degrees.

        A continuous pose is the mean within that window. A discrete one is the best bin, with a
        straight-through gradient.
        """
        probabilities = self.log_probabilities.exp()
        best = self.angles.gather(1, self._best_bin)
        offsets = Pose(self.angles - best).angle
        if self.continuous:
            # A bin counts by its share of the window, so that confidence does not depend on the number of bins.
            near = probabilities * ((_WINDOW - offsets.abs()) / self.step + 0.5).clamp(0, 1)
            shift = (near * offsets).sum(dim=1) / near.sum(dim=1)
        else:
            near = probabilities * (offsets.abs() <= _WINDOW + 1e-4)
            pull = (probabilities * offsets.sin()).sum(dim=1)
            shift = pull - pull.detach()
        return Pose(best[:, 0] + shift), near.sum(dim=1).clamp(max=1)


@dataclass(frozen=True)
class Prior:
    """The belief that training images are upright. The default is the paper's: -log p(upright | image).

    Args:
        concentration: Widens the target into a von Mises distribution; 100 is about 6 degrees.
        outlier_share: The share of images that may be turned at random. It caps what each of them costs,
            so the scorer gains little by learning them by heart.
    """

    concentration: float | None = None
    outlier_share: float = 0.0

    def __post_init__(self) -> None:
        if self.concentration is not None and not 0 < self.concentration < math.inf:
            raise InputError(f"The prior's concentration must be positive or None, not {self.concentration}")
        if not 0 <= self.outlier_share < 1:
            raise InputError(f"The prior's outlier_share must lie in [0, 1), not {self.outlier_share}")

    def loss(self, posterior: Posterior) -> Tensor:
        """The cross-entropy of each image's posterior against the prior (equation 3)."""
        if self.concentration is None:
            # All on the upright bin, or shared by the two that upright falls between.
            target = (1 - posterior.angles.abs() / posterior.step).clamp(min=0)
        else:
            target = (self.concentration * posterior.angles.cos()).softmax(dim=1)
        log_likelihood = posterior.log_probabilities
        if self.outlier_share:
            uniform = torch.full_like(log_likelihood, math.log(self.outlier_share / target.shape[1]))
            log_likelihood = torch.logaddexp(log_likelihood + math.log1p(-self.outlier_share), uniform)
        return -(target * log_likelihood).sum(dim=1)
