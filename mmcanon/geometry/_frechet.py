"""Mean and variance of poses: of angles along the circle, of scales as ratios, and of shifts."""

import math
from typing import NamedTuple

import torch

from ._pose import Pose


class Spread(NamedTuple):
    """A Fréchet mean and variance. For angles, in degrees and square degrees: uniform ones have 10,800."""

    mean: float
    variance: float


def frechet_spread(poses: Pose) -> Spread:
    """The Fréchet mean and variance of angles, by which Schmidt and Stober measure alignment. Exact, in O(n log n).

    Args:
        poses: One or more.

    Returns:
        The angle with the least mean squared arc to the poses' angles, in degrees, and that least value.
    """
    angles = _as_float64(poses.angle).flatten().sort().values
    count = len(angles)
    # The optimum is the ordinary mean after cutting the circle in some gap, that is, after adding
    # a full turn to the k smallest angles. Prefix sums give the variance for every k at once.
    lifted = torch.arange(count, dtype=torch.float64)
    sum_of_lifted = angles.cumsum(0) - angles
    means = angles.mean() + math.tau * lifted / count
    mean_squares = angles.square().mean() + (2 * math.tau * sum_of_lifted + math.tau**2 * lifted) / count
    variance, cut = (mean_squares - means.square()).min(dim=0)
    mean = math.remainder(means[cut].item(), math.tau)
    return Spread(math.degrees(mean), max(variance.item(), 0.0) * math.degrees(1) ** 2)


def scale_spread(poses: Pose) -> Spread:
    """The geometric mean of the poses' scales, and the variance of their logarithms."""
    logs = _as_float64(poses.scale).log()
    return Spread(logs.mean().exp().item(), logs.var(correction=0).item())


def shift_spread(poses: Pose) -> Spread:
    """The length of the poses' mean shift, and their mean squared distance from it, in shorter sides of the image."""
    shifts = _as_float64(poses.shift).reshape(-1, 2)
    return Spread(shifts.mean(dim=0).norm().item(), shifts.var(dim=0, correction=0).sum().item())


def _as_float64(values: torch.Tensor) -> torch.Tensor:
    if values.numel() == 0:
        raise ValueError("The mean of no poses is undefined")
    return values.detach().cpu().double()
