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
    return _zoomed_without_a_rim(images, pose, fill), pose


def _zoomed_without_a_rim(images: Tensor, pose: Pose, fill: Tensor) -> Tensor:
    """Zooming out would draw the mask's edge into view, and a scorer would read the scale off that.

    So the picture fades into the colour of its own rim, and some copies get a square frame of any size instead.
    """
    y, x = ((torch.arange(side, device=images.device) - (side - 1) / 2) for side in images.shape[-2:])
    y, x = (2 * axis / min(images.shape[-2:]) for axis in (y[:, None], x))
    radius = torch.hypot(y, x)
    rim = images[..., (radius > 0.85) & (radius < 0.95)].median(dim=-1).values[..., None, None]
    copies = pose.warp_batch((images - rim) * ((0.97 - radius) / 0.08).clamp(0, 1)) + rim
    tilt, half_side, lot = torch.rand(3, len(images), 1, 1, 1, device=images.device)
    cos, sin = (tilt * math.tau).cos(), (tilt * math.tau).sin()
    is_outside = torch.maximum((cos * x + sin * y).abs(), (cos * y - sin * x).abs()) > 0.7 + 0.25 * half_side
    return torch.where(is_outside & (lot < 0.3), fill.reshape(-1, 1, 1).to(copies), copies)
