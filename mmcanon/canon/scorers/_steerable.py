"""A steerable ResNet-18 for all turns, SO(2) (Cohen and Welling, 2017; Worrall et al., 2017).

A field is a function of the angle, kept as Fourier coefficients up to frequency 2. Its five channels are
the constant, then the real and imaginary parts of frequencies 1 and 2. Turning the image by t multiplies
frequency m by exp(i m t). Channels run (field, coefficient).
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ._base import Scorer, require_positive
from ._harmonics import MAX_FREQUENCY, harmonics
from ._resnet import RoundResNet18

_COEFFICIENTS = 2 * MAX_FREQUENCY + 1
_RELU_SAMPLES = 16


class SteerableResNet(Scorer):
    """Scores any angle, read out at `bins` of them. It has `width` base fields of five channels."""

    _readout: Tensor

    def __init__(self, width: int = 32, bins: int = 72, input_size: int = 65, in_channels: int = 3) -> None:
        super().__init__(bins, input_size, continuous=True)
        require_positive(width=width, in_channels=in_channels)
        self.body = RoundResNet18(
            stem=_SteerableConv(in_channels, width, 7, in_frequency=0),
            conv=_SteerableConv,
            norm=_FieldNorm,
            activation=lambda fields: _FourierReLU(),
            width=width,
            input_size=input_size,
        )
        self.head = _SteerableConv(self.body.out_fields, 1, 1)
        self.register_buffer("_readout", _waves(bins), persistent=False)

    def score(self, views: Tensor) -> Tensor:
        return F.linear(self.head(self.body(views)[..., None, None]).flatten(1), self._readout)


class _SteerableConv(nn.Module):
    """A convolution whose kernel is a weighted sum of those that commute with every turn."""

    _basis: Tensor

    def __init__(self, in_fields: int, out_fields: int, size: int, in_frequency: int = MAX_FREQUENCY) -> None:
        super().__init__()
        self.register_buffer("_basis", _kernel_basis(size, in_frequency), persistent=False)
        fan_in = in_fields * self._basis.square().sum().item() / _COEFFICIENTS
        self.weight = nn.Parameter(torch.randn(out_fields, in_fields, len(self._basis)) / math.sqrt(fan_in))

    def forward(self, features: Tensor) -> Tensor:
        kernel = torch.einsum("oib,bpqyx->opiqyx", self.weight, self._basis).flatten(2, 3).flatten(0, 1)
        return F.conv2d(features, kernel, padding=kernel.shape[-1] // 2)


class _FieldNorm(nn.Module):
    """Batch norm of a field as a function of the angle: a shift of its constant, and one gain for all of it."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, fields: int, momentum: float = 0.1) -> None:
        super().__init__()
        self.momentum = momentum
        self.weight = nn.Parameter(torch.ones(fields))
        self.bias = nn.Parameter(torch.zeros(fields))
        self.register_buffer("running_mean", torch.zeros(fields))
        self.register_buffer("running_var", torch.ones(fields))

    def forward(self, features: Tensor) -> Tensor:
        fields = features.unflatten(1, (-1, _COEFFICIENTS))
        mean, variance = self.running_mean, self.running_var
        if self.training:
            mean = fields[:, :, 0].float().mean(dim=(0, 2, 3))
            power = fields.float().square().mean(dim=(0, 3, 4)).sum(dim=1)
            variance = (power - mean.square()).clamp(min=0)
            self.running_mean.lerp_(mean.detach(), self.momentum)
            self.running_var.lerp_(variance.detach(), self.momentum)
        gain = self.weight * (variance + 1e-5).rsqrt()
        shift = F.pad((self.bias - mean * gain)[:, None], (0, _COEFFICIENTS - 1))
        return torch.addcmul(shift[..., None, None], fields, gain[:, None, None, None]).flatten(1, 2)


class _FourierReLU(nn.Module):
    """ReLU of a field's values around the circle, projected back onto its coefficients."""

    _waves: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_waves", _waves(_RELU_SAMPLES), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        fields = features.reshape(-1, _COEFFICIENTS, features.shape[2] * features.shape[3])
        waves = self._waves.expand(len(fields), -1, -1)
        return (waves.mT / _RELU_SAMPLES).bmm(waves.bmm(fields).relu_()).view(features.shape)


def _waves(count: int) -> Tensor:
    """(count, coefficients): the orthonormal Fourier basis at `count` evenly spaced angles."""
    angles = torch.arange(count, dtype=torch.float64) * math.tau / count
    waves = [torch.ones_like(angles)]
    for frequency in range(1, MAX_FREQUENCY + 1):
        waves += [math.sqrt(2) * (frequency * angles).cos(), math.sqrt(2) * (frequency * angles).sin()]
    return torch.stack(waves, dim=1).float()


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
