"""All that imports escnn."""

import copy
import math
from functools import cache

import torch
from escnn import gspaces
from escnn import nn as enn
from escnn.nn.modules.basismanager.basisexpansion_singleblock import SingleBlockBasisExpansion
from torch import Tensor, nn

from mmcanon.errors import InputError

from ._fourier_fields import RELU_SAMPLES
from ._harmonics import MAX_FREQUENCY, fourier_basis
from ._resnet import RoundResNet18, round_pool


def resnet18(order: int | None, width: int, input_size: int, in_channels: int) -> tuple[nn.Module, enn.FieldType]:
    """`GroupResNet`'s or `SteerableResNet`'s body from escnn's layers, and the type of its pooled features."""
    if order is not None and (not isinstance(order, int) or order < 2):
        raise InputError(f"order must be a whole number from 2, or None for all angles, not {order!r}")
    space = gspaces.rot2dOnR2(order or -1)

    @cache
    def activation(count: int) -> enn.EquivariantModule:
        if order:
            return enn.ReLU(space.type(*[space.regular_repr] * count), inplace=True)
        return enn.FourierPointwise(space, count, space.fibergroup.bl_irreps(MAX_FREQUENCY), N=RELU_SAMPLES)

    def fields(count: int) -> enn.FieldType:
        return activation(count).in_type

    norm = enn.InnerBatchNorm if order else enn.IIDBatchNorm2d
    body = RoundResNet18(
        stem=_conv(space.type(*[space.trivial_repr] * in_channels), fields(width), 7),
        conv=lambda before, after, size: _conv(fields(before), fields(after), size),
        norm=lambda count: _OnTensors(norm(fields(count))),
        activation=lambda count: _OnTensors(activation(count)),
        width=width,
        input_size=input_size,
    )
    return body, fields(body.out_fields)


def pooled(network: nn.Module) -> tuple[nn.Module, enn.FieldType]:
    """A user's network with pooling, and the type of its features."""
    if not isinstance(network, enn.EquivariantModule) or network.in_type is None or network.out_type is None:
        raise InputError(f"network must be an escnn EquivariantModule with both types, not {type(network).__name__}")
    space = network.out_type.gspace
    if space.dimensionality != 2 or space.flips_order > 0 or space.rotations_order == 1:
        raise InputError(f"network must put out fields on rot2dOnR2, which are turns alone, not on {space}")
    if not all(field.is_trivial() for field in network.in_type):
        raise InputError("network must take scalar fields, one for each colour")
    if _top_frequency(network.out_type) == 0:
        raise InputError("network is invariant, so it cannot tell a pose: leave out its pooling over the group")
    return _Pooled(network), network.out_type


def head(fields: enn.FieldType, bins: int) -> tuple[nn.Module, Tensor]:
    """A layer to one function of the angle, and the matrix that reads it at each bin."""
    space, group = fields.gspace, fields.fibergroup
    if not group.continuous:
        return _conv(fields, space.type(space.regular_repr), 1), torch.eye(group.order())
    top = _top_frequency(fields)
    return _conv(fields, space.type(group.bl_regular_representation(top)), 1), fourier_basis(bins, top)


def unshare_bases(network: nn.Module) -> None:
    """escnn hands all networks the same basis modules, so moving or loading one network would change the others."""
    copies: dict[int, object] = {}
    for _, module in list(network.named_modules(remove_duplicate=False)):  # escnn makes some compare equal
        for name, child in list(module._modules.items()):
            if isinstance(child, SingleBlockBasisExpansion):
                copies[id(child.basis)] = child.basis  # never changed, and slow to copy
                setattr(module, name, copy.deepcopy(child, copies))


class _OnTensors(nn.Module):
    def __init__(self, layer: enn.EquivariantModule) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, features: Tensor) -> Tensor:
        return self.layer(self.layer.in_type(features)).tensor


class _Pooled(_OnTensors):
    def forward(self, features: Tensor) -> Tensor:
        return round_pool(super().forward(features))


def _conv(before: enn.FieldType, after: enn.FieldType, size: int) -> nn.Module:
    # escnn's own initialisation visits each weight in Python, which takes minutes at the paper's width.
    conv = enn.R2Conv(before, after, size, padding=size // 2, bias=False, initialize=False)
    with torch.no_grad():
        conv.weights.normal_()
        kernel, _ = conv.expand_parameters()
        conv.weights /= kernel.norm() / math.sqrt(len(kernel))
    return _OnTensors(conv)


def _top_frequency(fields: enn.FieldType) -> int:
    return max(frequency for (frequency,) in fields.irreps)
