"""A group-equivariant ResNet-18 for the N turns of C_N (Cohen and Welling, 2016)."""

import cmath
import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ._base import Scorer, require_positive
from ._harmonics import MAX_FREQUENCY, harmonics
from ._resnet import RoundResNet18


class GroupResNet(Scorer):
    """Scores the `order` multiples of 360 / `order` degrees. Each of its `width` base fields has a channel a turn."""

    def __init__(self, order: int = 4, width: int = 32, input_size: int = 65, in_channels: int = 3) -> None:
        require_positive(order=order, width=width, in_channels=in_channels)
        super().__init__(order, input_size, continuous=False)
        self.body = RoundResNet18(
            stem=_GroupConv(in_channels, width, 7, order, lifts=True),
            conv=partial(_GroupConv, order=order),
            norm=partial(_GroupNorm, order=order),
            activation=lambda fields: nn.ReLU(inplace=True),
            width=width,
            input_size=input_size,
        )
        self.head = _GroupConv(self.body.out_fields, 1, 1, order)

    def score(self, views: Tensor) -> Tensor:
        return self.head(self.body(views)[..., None, None]).flatten(1)


class _GroupConv(nn.Module):
    """Applies each filter at every turn. Channels run (field, turn); an image to be lifted has no turns yet."""

    _basis: Tensor

    def __init__(self, in_fields: int, out_fields: int, size: int, order: int, lifts: bool = False) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("_basis", _turned_basis(size, order), persistent=False)
        shape = (in_fields, 1 if lifts else order, self._basis.shape[1])
        self.weight = nn.Parameter(torch.randn(out_fields, *shape) / math.sqrt(math.prod(shape)))

    def forward(self, features: Tensor) -> Tensor:
        turned = [self.weight.roll(turn, dims=2) @ basis for turn, basis in enumerate(self._basis)]
        kernel = torch.stack(turned, dim=1).view(-1, features.shape[1], self.size, self.size)
        return F.conv2d(features, kernel, padding=self.size // 2)


class _GroupNorm(nn.Module):
    """Batch norm with one set of statistics for all turns of a field."""

    def __init__(self, fields: int, order: int) -> None:
        super().__init__()
        self.order = order
        self.norm = nn.BatchNorm2d(fields)

    def forward(self, features: Tensor) -> Tensor:
        count, channels, height, width = features.shape
        by_field = features.reshape(count, channels // self.order, self.order * height, width)
        return self.norm(by_field).reshape(features.shape)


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
