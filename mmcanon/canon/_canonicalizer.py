"""Turning a batch of images upright."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mmcanon.errors import InputError
from mmcanon.geometry import Pose

from ._posterior import Posterior, Prior
from .scorers import Scorer


class Estimate(NamedTuple):
    """What a canonicalizer makes of each image in a batch."""

    pose: Pose
    confidence: Tensor
    prior_loss: Tensor


class Canonicalizer(nn.Module):
    """Finds how each image is turned and undoes it with one resampling.

    >>> from mmcanon.canon import PolarScorer
    >>> aligned, pose = Canonicalizer(PolarScorer())(torch.rand(2, 3, 96, 96))
    >>> aligned.shape, pose.degrees.shape
    (torch.Size([2, 3, 96, 96]), torch.Size([2]))

    Args:
        scorer: The equivariant network that scores each angle.
        prior: What `Estimate.prior_loss` measures against; by default the paper's.
        turned_copies: In training, score this many randomly turned copies of each image in its place. An exactly
            equivariant scorer sees no difference; a real one can no longer learn the pixel grid.
        end_to_end: Let a loss on the aligned image reach the scorer through the resampling.
        fill: What the corners that a turn uncovers are filled with: a number, or one for each channel.
    """

    fill: Tensor

    def __init__(
        self,
        scorer: Scorer,
        prior: Prior | None = None,
        turned_copies: int = 0,
        end_to_end: bool = True,
        fill: Tensor | float = 0.0,
    ) -> None:
        super().__init__()
        if not isinstance(scorer, Scorer):
            raise InputError(f"scorer must be a Scorer, such as PolarScorer, not {type(scorer).__name__}")
        if not isinstance(turned_copies, int) or turned_copies < 0:
            raise InputError(f"turned_copies must be a whole number, 0 or more, not {turned_copies}")
        self.scorer = scorer
        self.prior = prior or Prior()
        self.turned_copies = turned_copies
        self.end_to_end = end_to_end
        self.register_buffer("fill", torch.as_tensor(fill, dtype=torch.float32), persistent=False)

    def forward(self, images: Tensor) -> tuple[Tensor, Pose]:
        """The aligned (n, channels, h, w) images, and the poses that they were found in."""
        pose = self.estimate(images).pose
        return self.undo(images, pose), pose

    def posterior(self, images: Tensor) -> Posterior:
        return Posterior(self.scorer(images), self.scorer.continuous)

    def estimate(self, images: Tensor) -> Estimate:
        turns_copies = self.training and self.turned_copies > 0
        posterior = self._posterior_of_turned_copies(images) if turns_copies else self.posterior(images)
        pose, confidence = posterior.peak()
        count = len(images)
        return Estimate(pose[:count], confidence[:count], self.prior.loss(posterior).view(-1, count).mean(dim=0))

    def undo(self, images: Tensor, pose: Pose) -> Tensor:
        return (pose if self.end_to_end else pose.detach()).inverse().warp_batch(images, self.fill)

    def _posterior_of_turned_copies(self, images: Tensor) -> Posterior:
        """One row for each copy, its angles those of the unturned image."""
        copies = images.repeat(self.turned_copies, 1, 1, 1)
        steps = torch.rand(len(copies), device=images.device) * self.scorer.bins
        turn = Pose((steps if self.scorer.continuous else steps.floor()) * math.tau / self.scorer.bins)
        logits = self.scorer(turn.warp_batch(copies, self.fill))
        return Posterior(logits, self.scorer.continuous, origin=turn.inverse())
