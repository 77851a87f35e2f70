"""A steerable ResNet-18 for all turns, SO(2) (Cohen and Welling, 2017; Worrall et al., 2017).

A field is a function of the angle, kept as Fourier coefficients up to frequency 2. Its five channels are
the constant, then the real and imaginary parts of frequencies 1 and 2. Turning the image by t multiplies
frequency m by exp(i m t). Channels run (coefficient, field).
"""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from mmcanon.canon.scorers._base import Scorer, require_positive
from mmcanon.geometry import Pose

from ._factored import Factors
from ._field_conv import FieldConv, float32_on_cpu
from ._fourier_fields import COEFFICIENTS, FieldNorm, FourierReLU
from ._harmonics import MAX_FREQUENCY, fourier_basis, harmonics
from ._resnet import RoundResNet18

_MOST_ZOOM, _MOST_SHIFT = 1.6, 0.1


class SteerableResNet(Scorer):
    """A steerable ResNet-18 that scores any angle (Cohen and Welling, 2017; Worrall et al., 2017).

    It maps (n, channels, h, w) images to (n, bins) logits.

    Args:
        width: The number of base fields, each of five channels.
        bins: At how many evenly spaced angles the scores are read out.
        input_size: The side of the view that the network sees.
        in_channels: Those of the images.
        augment: In training, score a randomly enlarged, shifted and mirrored view of each image. Without it, the
            network learns a small set of photos by heart.
    """

    _readout: Tensor

    def __init__(
        self, width: int = 32, bins: int = 72, input_size: int = 65, in_channels: int = 3, augment: bool = False
    ) -> None:
        super().__init__(bins, input_size, continuous=True)
        require_positive(width=width, in_channels=in_channels)
        self.augment = augment
        self.body = RoundResNet18(
            stem=_SteerableConv(in_channels, width, 7, in_frequency=0),
            conv=_SteerableConv,
            norm=FieldNorm,
            activation=lambda fields: FourierReLU(),
            width=width,
            input_size=input_size,
        )
        self.head = _SteerableConv(self.body.out_fields, 1, 1)
        self.register_buffer("_readout", fourier_basis(bins), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if not (self.augment and self.training):
            return super().forward(images)
        lots = torch.rand(len(images), 4, device=images.device)
        zoom, shift = 1 + (_MOST_ZOOM - 1) * lots[:, 0], _MOST_SHIFT * (2 * lots[:, 1:3] - 1)
        view = Pose(torch.zeros_like(zoom), zoom, shift, mirror=lots[:, 3] < 0.5)
        logits = super().forward(view.warp_batch(images))
        # A mirror image is turned the other way. The zoom and the shift leave the angle as it is.
        return torch.where(view.mirror[:, None], logits.flip(1).roll(1, dims=1), logits)

    def score(self, views: Tensor) -> Tensor:
        with float32_on_cpu():
            features = self.body(views.to(self._disc.dtype))
            return F.linear(F.linear(features, self.head.kernel().flatten(1)), self._readout)


class _SteerableConv(FieldConv):
    """A convolution whose kernel is a weighted sum of those that commute with every turn."""

    def __init__(self, in_fields: int, out_fields: int, size: int, in_frequency: int = MAX_FREQUENCY) -> None:
        factors = _factors(size, in_frequency)
        fan_in = in_fields * float((factors.basis**2).sum()) / COEFFICIENTS
        super().__init__(torch.randn(out_fields, in_fields, len(factors.basis)) / math.sqrt(fan_in), factors)


@cache
def _factors(size: int, in_frequency: int) -> Factors:
    return Factors(_kernel_basis(size, in_frequency))


def _kernel_basis(size: int, in_frequency: int) -> Tensor:
    """(count, out coefficient, in coefficient, size, size) kernels.

    A harmonic of frequency m - n takes frequency n to m. Negative n stands for the complex conjugate.
    """
    kernels = []
    for m in range(MAX_FREQUENCY + 1):
        for n in range(-in_frequency if m else 0, in_frequency + 1):
            # The output is the real part of conj(writes) * filter * reads * input.
            mixing = torch.outer(_as_complex(m, MAX_FREQUENCY).conj(), _as_complex(n, in_frequency))
            for harmonic in harmonics(m - n, size):
                for phase in (1, 1j) if m or n else (1,):
                    kernels.append((mixing[..., None, None] * harmonic * phase).real)
    return torch.stack(kernels).float()


def _as_complex(frequency: int, max_frequency: int) -> Tensor:
    """The weights that sum a field's real channels into its complex coefficient of this frequency."""
    weights = torch.zeros(2 * max_frequency + 1, dtype=torch.complex128)
    if frequency == 0:
        weights[0] = 1
    else:
        real = 2 * abs(frequency) - 1
        weights[real : real + 2] = torch.tensor([1, 1j if frequency > 0 else -1j])
    return weights
