"""A belief about how an image is turned and enlarged, and the prior that says it is neither."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.geometry import Pose

_WINDOW = math.radians(22.5)  # either side of the peak


class Posterior:
    """For each of n images, a distribution over angles and scales (equation 2 of Schmidt and Stober).

    `log_probabilities` are those of the angles, whatever the scale.

    Args:
        logits: (n, bins) or (n, scales, bins). Bin k stands for the angle `origin + k * 360 / bins` degrees.
        continuous: Whether the bins sample a density over all angles, or are the only angles there are.
        origin: The turn that bin 0 stands for. By default, none.
        scales: The enlargement that each row of `logits` stands for.
        place: Gives each pose its shift, size and mirror.
    """

    def __init__(
        self,
        logits: Tensor,
        continuous: bool = True,
        origin: Pose | None = None,
        scales: Sequence[float] = (1.0,),
        place: Pose | None = None,
    ) -> None:
        self._scales, self._place = scales, place
        bins = logits.shape[-1]
        by_scale = logits.float().reshape(-1, len(scales), bins)
        self._joint = by_scale.flatten(1).log_softmax(dim=1).view_as(by_scale)
        self.log_probabilities = self._joint.logsumexp(dim=1)
        self._scores = by_scale.detach().logsumexp(dim=1)  # normalising can round two near bins into a tie
        self.continuous = continuous
        self.step = math.tau / bins
        angles = torch.arange(bins, device=logits.device) * self.step
        self.angles = Pose(angles if origin is None else angles + origin.angle[:, None]).angle.expand_as(self._scores)
        log_scales = by_scale.new_tensor([[math.log(scale) for scale in scales]])
        self._log_scales = log_scales if origin is None else log_scales + origin.scale.log()[:, None]

    def peak(self) -> tuple[Pose, Tensor]:
        """The likeliest pose, and the confidence in it: the mass within 22.5 degrees.

        A continuous pose is the mean within that window. A discrete one is the best bin, with a
        straight-through gradient.
        """
        return self.peaks(1)[0]

    def peaks(self, count: int) -> list[tuple[Pose, Tensor]]:
        """As `peak`, for the `count` highest peaks whose windows do not overlap. Those that do not fit get no mass."""
        found, is_free = [], torch.ones_like(self._scores, dtype=torch.bool)
        for _ in range(count):
            best_bin = self._scores.masked_fill(~is_free, -math.inf).argmax(dim=1, keepdim=True)
            best = self.angles.gather(1, best_bin)
            offsets = Pose(self.angles - best).angle
            pose, mass = self._around(best[:, 0], offsets)
            if self._place is not None:
                pose = self._place.replace(angle=pose.angle, scale=pose.scale * self._place.scale)
            found.append((pose, mass * is_free.gather(1, best_bin)[:, 0]))
            is_free = is_free & (offsets.abs() > 2 * _WINDOW - 1e-4)
        return found

    def peak_near(self, pose: Pose, odds: float) -> Tensor:
        """The likeliest angle within 45 degrees of each pose, if it is `odds` times as likely. Otherwise the pose's."""
        is_far = Pose(self.angles - pose.angle[:, None]).angle.abs() > math.pi / 4 + 1e-4
        highest, best_bin = self.log_probabilities.masked_fill(is_far, -math.inf).max(dim=1)
        best = self.angles.gather(1, best_bin[:, None])
        offsets = Pose(self.angles - best).angle
        # Only the nearest bins refine it: a sharp peak may stand on a broad one, whose mean is elsewhere.
        near = (self._scores.masked_fill(offsets.abs() > 2.5 * self.step, -math.inf)).softmax(dim=1)
        angle = best[:, 0] + (near * offsets).sum(dim=1) * self.continuous
        return angle.where(highest - self.log_probability(pose) > math.log(odds), pose.angle)

    def in_turns(self, count: int) -> "Posterior":
        """The belief about which multiple of 360 / `count` degrees is nearest."""
        offsets = self.angles[:, None, None] - (torch.arange(count).to(self.angles) * math.tau / count)[:, None]
        # A soft window: wide enough for a tilted subject, and narrow enough to use that most photos are level.
        logits = (self._joint[:, :, None] + count**2 * (offsets.cos() - 1)).logsumexp(dim=3)
        return Posterior(logits, False, None, self._scales, self._place)

    def odds_of_a_turn(self) -> Tensor:
        """The logarithm of how much likelier each image's best angle is than no turn at all."""
        return self.log_probabilities.amax(dim=1) - self.log_probability(Pose(torch.zeros_like(self.angles[:, 0])))

    def log_probability(self, pose: Pose) -> Tensor:
        """Of one angle for each image, between the bins too."""
        offsets = Pose(self.angles - pose.angle[:, None]).angle
        return (_nearest_to_zero(offsets, self.step) * self.log_probabilities).sum(dim=1)

    def _around(self, best: Tensor, offsets: Tensor) -> tuple[Pose, Tensor]:
        if self.continuous:
            # A bin counts by its share of the window, so that confidence does not depend on the number of bins.
            window = ((_WINDOW - offsets.abs()) / self.step + 0.5).clamp(0, 1)
        else:
            window = (offsets.abs() <= _WINDOW + 1e-4).float()
        probabilities = self.log_probabilities.exp()
        near = probabilities * window
        if self.continuous:
            shift = (near * offsets).sum(dim=1) / near.sum(dim=1).clamp(min=1e-30)
        else:
            pull = (probabilities * offsets.sin()).sum(dim=1)
            shift = pull - pull.detach()
        confidence = near.sum(dim=1).clamp(max=1)
        if self._joint.shape[1] == 1:
            return Pose(best + shift), confidence
        # Squaring keeps the mean near the peak, where a plain one would lean towards the middle of the range.
        weights = (2 * (self._joint + window.log()[:, None]).logsumexp(dim=2)).softmax(dim=1)
        return Pose(best + shift, (weights * self._log_scales).sum(dim=1).exp()), confidence


@dataclass(frozen=True)
class Prior:
    """The belief that training images are upright and of the usual size. The default is the paper's: -log p(identity).

    Args:
        concentration: Widens the target's angle into a von Mises distribution; 100 is about 6 degrees.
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
            angles = _nearest_to_zero(posterior.angles, posterior.step)
        else:
            angles = (self.concentration * posterior.angles.cos()).softmax(dim=1)
        target, scales = angles[:, None], posterior._log_scales
        if scales.shape[1] > 1:
            target = target * _nearest_to_zero(scales, scales[:, 1:2] - scales[:, :1])[..., None]
        log_likelihood = posterior._joint
        if self.outlier_share:
            uniform = torch.full_like(log_likelihood, math.log(self.outlier_share / math.prod(target.shape[1:])))
            log_likelihood = torch.logaddexp(log_likelihood + math.log1p(-self.outlier_share), uniform)
        return -(target * log_likelihood).sum(dim=(1, 2))


def _nearest_to_zero(bins: Tensor, step: Tensor | float) -> Tensor:
    """All weight on the bin at zero, or shared by the two that zero falls between."""
    return (1 - bins.abs() / step).clamp(min=0)
