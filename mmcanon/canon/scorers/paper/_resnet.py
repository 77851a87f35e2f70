"""The ResNet-18 layout for layers that commute with turns."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.errors import InputError
from mmcanon.geometry import disc

Conv = Callable[[int, int, int], nn.Module]  # from fields in, fields out and kernel size
Pointwise = Callable[[int], nn.Module]  # from fields


class RoundResNet18(nn.Module):
    """From an image to one pooled value a channel.

    It departs from the plain ResNet where that prefers a direction: maps have odd sizes, so that halving keeps
    their centre; halving blurs first; corners are cleared after each block; and the last pooling is through a
    round window.
    """

    def __init__(
        self, stem: nn.Module, conv: Conv, norm: Pointwise, activation: Pointwise, width: int, input_size: int
    ) -> None:
        super().__init__()
        if input_size % 16 != 1 or input_size < 33:
            raise InputError(f"input_size must be 33, 49, 65 or another multiple of 16 plus 1, not {input_size}")
        layers = [stem, norm(width), activation(width), _ClearCorners(input_size)]
        fields, size = width, input_size
        for stage in range(4):
            wider, size = width * 2**stage, size // 2 + 1
            layers.append(_Halve())
            for _ in range(2):
                layers += [Block(fields, wider, conv, norm, activation), _ClearCorners(size)]
                fields = wider
        self.layers = nn.Sequential(*layers)
        self.out_fields = fields

    def forward(self, views: Tensor) -> Tensor:
        return round_pool(self.layers(views))


class Block(nn.Module):
    def __init__(self, fields: int, wider: int, conv: Conv, norm: Pointwise, activation: Pointwise) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            conv(fields, wider, 3), norm(wider), activation(wider), conv(wider, wider, 3), norm(wider)
        )
        self.shortcut = nn.Identity() if fields == wider else nn.Sequential(conv(fields, wider, 1), norm(wider))
        self.activation = activation(wider)

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(self.residual(features) + self.shortcut(features))


class _ClearCorners(nn.Module):
    _disc: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("_disc", torch.from_numpy(disc((size, size))), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return features * self._disc.to(features.dtype)


class _Halve(nn.Module):
    _blur: Tensor

    def __init__(self) -> None:
        super().__init__()
        taps = torch.tensor([1.0, 4.0, 6.0, 4.0, 1.0]) / 16
        self.register_buffer("_blur", torch.outer(taps, taps), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        channels = features.shape[1]
        return F.conv2d(features, self._blur.repeat(channels, 1, 1, 1), stride=2, padding=2, groups=channels)


def round_pool(features: Tensor) -> Tensor:
    """The mean of each square map, weighted by (1 - r^2)^2."""
    size = features.shape[-1]
    steps = (torch.arange(size, device=features.device) - (size - 1) / 2) / (size / 2)
    window = (1 - steps.square() - steps[:, None].square()).clamp(min=0).square()
    return (features.permute(0, 2, 3, 1) * (window / window.sum()).to(features.dtype)[..., None]).sum(dim=(1, 2))
