"""A group-equivariant ResNet-18 for the N turns of C_N (Cohen and Welling, 2016)."""

import cmath
import math
from functools import cache, partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.canon.scorers._base import Scorer, require_positive

from ._factored import Factors
from ._field_conv import FieldConv, float32_on_cpu
from ._harmonics import MAX_FREQUENCY, fourier_basis, harmonics
from ._resnet import RoundResNet18


class GroupResNet(Scorer):
    """A ResNet-18 that is equivariant to the N turns of C_N (Cohen and Welling, 2016).

    It maps (n, channels, h, w) images to (n, order) logits.

    Args:
        order: The N. It scores the multiples of 360 / `order` degrees.
        width: The number of base fields, each with a channel for each turn.
        input_size: The side of the view that the network sees.
        in_channels: Those of the images.
    """

    def __init__(self, order: int = 4, width: int = 32, input_size: int = 65, in_channels: int = 3) -> None:
        body = group_body(order, width, input_size, in_channels)
        super().__init__(order, input_size, continuous=False)
        self.body = body
        self.head = _GroupConv(self.body.out_fields, 1, 1, order)

    def score(self, views: Tensor) -> Tensor:
        with float32_on_cpu():
            return F.linear(self.body(views.to(self._disc.dtype)), self.head.kernel().flatten(1))


def group_body(order: int, width: int, input_size: int, in_channels: int) -> RoundResNet18:
    """The network up to its pooling, whose features run (turn, field)."""
    require_positive(order=order, width=width, input_size=input_size, in_channels=in_channels)
    return RoundResNet18(
        stem=_GroupConv(in_channels, width, 7, order, lifts=True),
        conv=partial(_GroupConv, order=order),
        norm=_GroupNorm,
        activation=lambda fields: nn.ReLU(),  # in place it is slower, since the norm returns a view
        width=width,
        input_size=input_size,
    )


class _GroupConv(FieldConv):
    """Applies each filter at every turn. An image to be lifted has no turns yet."""

    def __init__(self, in_fields: int, out_fields: int, size: int, order: int, lifts: bool = False) -> None:
        factors, turns = _factors(size, order, lifts), 1 if lifts else order
        shape = (in_fields, turns, len(factors.basis) // turns)
        super().__init__(torch.randn(out_fields, *shape) / math.sqrt(math.prod(shape)), factors)


class _GroupNorm(nn.Module):
    """Batch norm with one set of statistics for all turns of a field."""

    def __init__(self, fields: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(fields)

    def forward(self, features: Tensor) -> Tensor:
        pixels = features.permute(0, 2, 3, 1)
        by_field = pixels.reshape(*pixels.shape[:2], -1, self.norm.num_features).permute(0, 3, 1, 2)
        return self.norm(by_field).permute(0, 2, 3, 1).reshape(pixels.shape).permute(0, 3, 1, 2)


@cache
def _factors(size: int, order: int, lifts: bool) -> Factors:
    """Kernel (u, b) has turn r read turn r + u through filter b, turned by r."""
    turns = 1 if lifts else order
    reads = torch.stack([torch.eye(turns).roll(turn, dims=1) for turn in range(order)])
    basis = torch.einsum("rus,rbx->ubrsx", reads, _turned_basis(size, order)).reshape(-1, order, turns, size, size)
    return Factors(basis, None if lifts else F.normalize(fourier_basis(order, order // 2)[:, :order].T))


def _turned_basis(size: int, order: int) -> Tensor:
    """(order, count, size * size): a basis of filters, at each turn."""
    if 4 % order == 0:  # these turns only permute pixels, so any filter will do
        pixels = torch.eye(size * size).view(-1, size, size)
        return torch.stack([pixels.rot90(turn * 4 // order, (1, 2)) for turn in range(order)]).flatten(2)
    return torch.stack([_turned_harmonics(size, math.tau * turn / order) for turn in range(order)]).flatten(2).float()


def _turned_harmonics(size: int, angle: float) -> Tensor:
    parts = [harmonics(0, size).real]
    for frequency in range(1, MAX_FREQUENCY + 1):
        turned = harmonics(frequency, size) * cmath.exp(-1j * frequency * angle) * math.sqrt(2)
        parts += [turned.real, turned.imag]
    return torch.cat(parts)
