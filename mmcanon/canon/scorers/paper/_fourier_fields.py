"""Batch norm and ReLU for fields that are kept as Fourier coefficients. Channels run (coefficient, field)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ._field_conv import runs_eagerly_on_cpu
from ._harmonics import MAX_FREQUENCY, fourier_basis

COEFFICIENTS = 2 * MAX_FREQUENCY + 1
RELU_SAMPLES = 16
_PIECE_VALUES = 2**15


class FieldNorm(nn.Module):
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
        mean, variance = self.running_mean, self.running_var
        if self.training:
            means, powers = _Moments.apply(features.float())
            mean = means[: len(mean)]
            variance = (powers.view(COEFFICIENTS, -1).sum(dim=0) - mean.square()).clamp(min=0)
            self.running_mean.lerp_(mean.detach().to(self.running_mean), self.momentum)
            self.running_var.lerp_(variance.detach().to(self.running_var), self.momentum)
        gain = self.weight * (variance + 1e-5).rsqrt()
        shift = F.pad(self.bias - mean * gain, (0, (COEFFICIENTS - 1) * len(gain)))
        # With unit statistics this only scales and shifts, in one pass each way.
        unit = torch.zeros_like(shift), torch.ones_like(shift)
        return F.batch_norm(features, *unit, gain.repeat(COEFFICIENTS), shift, eps=1e-12)


class _Moments(torch.autograd.Function):
    """Each channel's mean and mean square, whose gradient takes one pass over the features and not six."""

    @staticmethod
    def forward(ctx: Any, features: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(features)
        return features.mean(dim=(0, 2, 3)), features.square().mean(dim=(0, 2, 3))

    @staticmethod
    def backward(ctx: Any, of_means: Tensor, of_powers: Tensor) -> Tensor:
        (features,) = ctx.saved_tensors
        count = features[:, 0].numel()
        return torch.addcmul(of_means[:, None, None] / count, features, of_powers[:, None, None] * 2 / count)


class FourierReLU(nn.Module):
    """ReLU of a field's values around the circle, projected back onto its coefficients."""

    _waves: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_waves", fourier_basis(RELU_SAMPLES), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        pixels = features.permute(0, 2, 3, 1)
        fields = pixels.reshape(-1, COEFFICIENTS, features.shape[1] // COEFFICIENTS)
        rectify = _RectifyInPieces.apply if runs_eagerly_on_cpu(features) else _rectified
        return rectify(fields, self._waves).reshape(pixels.shape).permute(0, 3, 1, 2)


def _rectified(fields: Tensor, basis: Tensor) -> Tensor:
    return _coefficients(_samples(fields, basis).relu_(), basis, fields)


def _samples(fields: Tensor, basis: Tensor) -> Tensor:
    return basis @ fields.transpose(0, 1).flatten(1)


def _coefficients(samples: Tensor, basis: Tensor, like: Tensor) -> Tensor:
    return (basis.T / len(basis) @ samples).view(COEFFICIENTS, -1, like.shape[2]).transpose(0, 1)


class _RectifyInPieces(torch.autograd.Function):
    """`_rectified`, on so few pixels at a time that their samples never leave the cache."""

    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu")
    def forward(ctx: Any, fields: Tensor, basis: Tensor) -> Tensor:
        ctx.save_for_backward(fields, basis)
        result = torch.empty_like(fields)
        for piece in _pieces(fields):
            result[piece] = _rectified(fields[piece], basis)
        return result

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        fields, basis = ctx.saved_tensors
        result = torch.empty_like(fields)
        for piece in _pieces(fields):
            passed = _samples(gradient[piece], basis).mul_(_samples(fields[piece].detach(), basis).gt_(0))
            result[piece] = _coefficients(passed, basis, fields)
        return result, None


def _pieces(fields: Tensor) -> list[slice]:
    count = max(_PIECE_VALUES // fields.shape[1:].numel(), 1)
    return [slice(start, start + count) for start in range(0, len(fields), count)]
