"""From two feature maps to a scored point for each anchor."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

STRIDE = 8
COARSE_STRIDE = 16
ANCHOR_SPACING = 4  # 2 x 2 anchors a cell, 2 px either side of its centre

_SIDE = STRIDE // ANCHOR_SPACING
ANCHORS_PER_CELL = _SIDE**2


class Proposals(NamedTuple):
    """On the grid of anchors, which has a quarter of the image's rows and columns."""

    logits: Tensor  # (batch, rows, columns)
    points: Tensor  # (batch, rows, columns, 2)


class PointHead(nn.Module):
    """Fuses the stride-8 and stride-16 features, and runs one branch for scores and one for offsets on the result."""

    def __init__(self, in_channels: Sequence[int], channels: int, offset_scale: float, prior: float) -> None:
        super().__init__()
        self.offset_scale, self.prior_logit = offset_scale, math.log(prior / (1 - prior))
        self.fine, self.coarse = (nn.Conv2d(count, channels, 1) for count in in_channels)
        self.fuse = nn.Conv2d(channels, channels, 3, padding=1)
        self.score = _branch(channels, 1, bias=self.prior_logit)
        self.offset = _branch(channels, 2, bias=0)

    def fused(self, fine: Tensor, coarse: Tensor) -> Tensor:
        return self.fuse(self.fine(fine) + F.interpolate(self.coarse(coarse), scale_factor=2.0))

    def forward(self, fused: Tensor) -> Proposals:
        # Half precision cannot hold pixel coordinates.
        logits, offsets = self.score(fused).float()[:, 0], self.offset(fused).float().permute(0, 2, 3, 1)
        ys, xs = anchor_lines(logits)
        anchors = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1)
        return Proposals(logits, anchors + self.offset_scale * offsets)

    def heat(self, fused: Tensor) -> Tensor:
        """A heatmap's logits at the anchors. They are the fused map's first channels, so checkpoints gain no keys."""
        return F.pixel_shuffle(fused[:, :ANCHORS_PER_CELL], _SIDE).float()[:, 0] + self.prior_logit


def anchor_lines(grid: Tensor) -> list[Tensor]:
    """The y of each row and the x of each column of a (batch, rows, columns) grid, in pixels."""
    return [(torch.arange(count, device=grid.device) + 0.5) * ANCHOR_SPACING - 0.5 for count in grid.shape[1:]]


def _branch(channels: int, outputs: int, bias: float) -> nn.Sequential:
    first, second, last = (
        nn.Conv2d(channels, count, 3, padding=1) for count in (channels, channels, outputs * ANCHORS_PER_CELL)
    )
    for hidden in (first, second):
        nn.init.kaiming_normal_(hidden.weight, nonlinearity="relu")
    # Training starts with every point on its anchor, and as likely as the prior says.
    nn.init.normal_(last.weight, std=1e-3)
    nn.init.constant_(last.bias, bias)  # type: ignore[arg-type]
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), last, nn.PixelShuffle(_SIDE))
