"""Training copies in random, known poses."""

import math

import torch
from torch import Tensor

from mmcanon.geometry import Pose

from .scorers import Scorer


def random_copies(images: Tensor, scorer: Scorer, fill: Tensor) -> tuple[Tensor, Pose]:
    """Each image in a pose that the scorer can answer, and those poses."""
    steps = torch.rand(len(images), device=images.device) * scorer.bins
    angle = (steps if scorer.continuous else steps.floor()) * math.tau / scorer.bins
    if len(scorer.scales) == 1:
        return Pose(angle).warp_batch(images, fill), Pose(angle)
    # Short of the ends, so that the posterior has room on both sides.
    low, high = (0.75 * math.log(scale) for scale in (scorer.scales[0], scorer.scales[-1]))
    pose = Pose(angle, torch.empty_like(angle).uniform_(low, high).exp())
    subjects, ground = subtract_border_color(images)  # or the scorer would read the zoom off the mask's edge
    return _partly_framed(pose.warp_batch(subjects) + ground, fill), pose


def subtract_border_color(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each image less the colour of its disc's rim, fading to zero there, and that colour.

    Warp the first and add the second, and no edge of the frame or the mask comes into view.
    """
    radius = torch.hypot(*_coordinates(images))
    ring = images[..., (radius > 0.8) & (radius < 0.95)].sort(dim=-1).values  # CUDA has no deterministic median
    rim = ring[..., (ring.shape[-1] - 1) // 2, None, None]
    return (images - rim) * ((0.98 - radius) / 0.06).clamp(0, 1), rim


def _partly_framed(images: Tensor, fill: Tensor) -> Tensor:
    """Three images in ten get a square frame of any size, as a zoomed-out test image has."""
    y, x = _coordinates(images)
    tilt, half_side, lot = torch.rand(3, len(images), 1, 1, 1, device=images.device)
    cos, sin = (tilt * math.tau).cos(), (tilt * math.tau).sin()
    is_outside = torch.maximum((cos * x + sin * y).abs(), (cos * y - sin * x).abs()) > 0.7 + 0.25 * half_side
    return torch.where(is_outside & (lot < 0.3), fill.reshape(-1, 1, 1).to(images), images)


def _coordinates(images: Tensor) -> tuple[Tensor, Tensor]:
    """A column of y and a row of x, from the centre and in radii of the disc."""
    radius = min(images.shape[-2:]) / 2
    y, x = ((torch.arange(side, device=images.device) - (side - 1) / 2) / radius for side in images.shape[-2:])
    return y[:, None], x
