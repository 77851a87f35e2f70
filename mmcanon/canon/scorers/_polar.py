"""A small network on a polar map, where a turn of the image is a shift."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.errors import InputError

from ._base import Scorer, require_positive, scale_steps

_RADII = 24
_REACH_WITH_SCALES = 0.8  # so that zooming out by up to 1.25 brings no edge into view


class PolarScorer(Scorer):
    """Scores every angle in one cheap pass. It suits subjects that sit near the middle of the picture.

    It maps (n, channels, h, w) images to (n, bins) logits, or to (n, scales, bins) with several scales. The network
    runs on a polar map, whose angle axis is never pooled, so a turn by whole bins shifts every feature map as it is.
    Dilation widens the view instead, until the last layers see the whole circle.

    Args:
        width: The channels of the first layer.
        bins: How many evenly spaced angles are scored.
        input_size: The side of the view that the network sees.
        in_channels: Those of the images.
        augment: In training, mix and at times invert each image's colours, and at times cover one side of the ground.
            The scorer then goes by the subject's shape, and not by the edge of a table or by which is the darker.
        scales: With several, the same pass scores the subject's size too. That part is learnt from zoomed copies, not
            built in.
        scale_ratio: Each scale is this many times the last.
    """

    _grid: Tensor

    def __init__(
        self,
        width: int = 16,
        bins: int = 72,
        input_size: int = 64,
        in_channels: int = 3,
        augment: bool = False,
        scales: int = 1,
        scale_ratio: float = 1.12,
    ) -> None:
        super().__init__(bins, input_size, continuous=True, scales=scale_steps(scales, scale_ratio))
        require_positive(width=width, in_channels=in_channels)
        if bins % 4 or bins < 24:
            raise InputError(f"bins must be a multiple of 4 and at least 24, not {bins}")
        self.augment = augment
        self.needs_copies = scales > 1
        reach = (1 - 4 / input_size) * (1 if scales == 1 else _REACH_WITH_SCALES)
        self.register_buffer("_grid", polar_grid(_RADII, 2 * bins, reach, start=-0.5), persistent=False)

        def apart(degrees: float) -> int:
            return max(round(bins * degrees / 360), 1)

        self.layers = nn.Sequential(
            _RingLayer(in_channels, width, taps=(4, 5), spacing=1, radial_stride=2),
            _RingLayer(width, 2 * width, taps=(3, 5), spacing=1),
            _RingLayer(2 * width, 2 * width, taps=(4, 3), spacing=apart(10), radial_stride=2),
            _RingLayer(2 * width, 4 * width, taps=(4, 3), spacing=apart(15), radial_stride=2),
            _RingLayer(4 * width, 4 * width, taps=(3, 5), spacing=apart(20), radial_padding=0),
            _RingLayer(4 * width, 4 * width, taps=(1, 7), spacing=apart(50), radial_padding=0),
            nn.Conv2d(4 * width, scales, kernel_size=1, bias=False),
        )

    def score(self, views: Tensor) -> Tensor:
        polar = F.grid_sample(views, self._grid.expand(views.shape[0], -1, -1, -1), align_corners=False)
        # Two samples a bin: with one, the outer rings would skip pixels.
        rings = (polar[..., 0::2] + polar[..., 1::2]) / 2
        augments = self.augment and self.training
        rings = _recoloured(_standardised(_partly_covered(rings))) if augments else _standardised(rings)
        logits = self.layers(rings.contiguous(memory_format=torch.channels_last))[:, :, 0]
        return logits if len(self.scales) > 1 else logits[:, 0]


class _RingLayer(nn.Module):
    """A convolution over (radius, angle) that wraps around the angle axis, with batch norm and ReLU."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        taps: tuple[int, int],
        spacing: int,
        radial_stride: int = 1,
        radial_padding: int = 1,
    ) -> None:
        super().__init__()
        self.reach = spacing * (taps[1] // 2)
        self.conv = nn.Conv2d(
            in_channels, out_channels, taps, (radial_stride, 1), (radial_padding, 0), (1, spacing), bias=False
        )
        self.norm = nn.BatchNorm2d(out_channels)

    def forward(self, rings: Tensor) -> Tensor:
        wrapped = torch.cat([rings[..., -self.reach :], rings, rings[..., : self.reach]], dim=-1)
        return self.norm(self.conv(wrapped)).relu_()


def _standardised(rings: Tensor) -> Tensor:
    """Each image at zero mean and about unit contrast."""
    centred = rings - rings.mean(dim=(2, 3), keepdim=True)
    return centred * (centred.square().mean(dim=(1, 2, 3), keepdim=True) + 0.01).rsqrt()


def _partly_covered(rings: Tensor) -> Tensor:
    """In three images of ten, all beyond a random straight edge in the outer half gets one flat shade."""
    count, _, radii, bins = rings.shape
    direction, distance, shade, lot = rings.new_empty(4, count, 1, 1, 1).uniform_()
    radius = torch.linspace(1 / radii, 1, radii, device=rings.device)[:, None]
    along = radius * ((torch.arange(bins, device=rings.device) / bins - direction) * math.tau).cos()
    darkest, palest = rings.aminmax()
    return torch.where((along > 0.5 + 0.4 * distance) & (lot < 0.3), darkest.lerp(palest, shade.square()), rings)


def _recoloured(rings: Tensor) -> Tensor:
    count, channels = rings.shape[:2]
    mixing = torch.eye(channels).to(rings) + 0.4 * rings.new_empty(count, channels, channels).normal_()
    sign = (rings.new_empty(count, 1, 1).uniform_() - 0.4).sign()
    return torch.einsum("noi,nira->nora", mixing * sign, rings)


def polar_grid(rings: int, count: int, reach: float, start: float = 0) -> Tensor:
    """(1, rings, count, 2) sampling points, counter-clockwise from `start` steps past the top, out to `reach`."""
    radii = (torch.arange(rings, dtype=torch.float64) + 1) / rings * reach
    angles = (torch.arange(count, dtype=torch.float64) + start) * math.tau / count
    directions = torch.stack([-angles.sin(), -angles.cos()], dim=-1)
    return (radii[None, :, None, None] * directions).float()
