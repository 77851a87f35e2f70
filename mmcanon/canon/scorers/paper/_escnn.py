"""Scorers built with escnn (Cesa, Lang and Weiler, 2022), which is an optional dependency."""

from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.canon.scorers._base import Scorer, require_positive
from mmcanon.errors import InputError


class EscnnScorer(Scorer):
    """The paper's ResNet-18 from escnn's layers, or your own escnn `network`.

    Unlike a bare escnn module, it has the same state dict in training and evaluation, never keeps stale filters,
    and can be copied and pickled.

    Args:
        order: The N of C_N, or None for SO(2), which is read out at `bins` angles.
        width: The number of base fields.
        network: An `EquivariantModule` on `rot2dOnR2`, from scalar fields to any. It takes the place of `order`,
            `width` and `in_channels`. Its maps are pooled through a round window, and a learnt head gives the scores.
    """

    _readout: Tensor

    def __init__(
        self,
        order: int | None = 4,
        width: int = 32,
        bins: int = 72,
        input_size: int = 65,
        in_channels: int = 3,
        network: nn.Module | None = None,
    ) -> None:
        require_escnn()
        from . import _escnn_networks as networks

        require_positive(width=width, bins=bins, input_size=input_size, in_channels=in_channels)
        if network is None:
            body, fields = networks.resnet18(order, width, input_size, in_channels)
        else:
            body, fields = networks.pooled(network)
        head, readout = networks.head(fields, bins)
        super().__init__(len(readout), input_size, continuous=fields.fibergroup.continuous)
        self.body = body
        self.head = head
        self.register_buffer("_readout", readout, persistent=False)
        networks.unshare_bases(self)
        self.train()

    def score(self, views: Tensor) -> Tensor:
        features = self.body(views.contiguous())
        return F.linear(self.head(features[..., None, None]).flatten(1), self._readout)

    def train(self, mode: bool = True) -> "EscnnScorer":
        with torch.no_grad():
            super().train(mode)
        # In evaluation these would store their expanded filters, as buffers that later loads leave stale.
        for module in self.modules():
            if hasattr(module, "expand_parameters"):
                module.train()
        return self

    def freeze_for_export(self) -> None:
        """Make it traceable, for good: store the expanded filters, drop their bases, and make indices plain."""
        for module in [module for module in self.modules() if hasattr(module, "expand_parameters")]:
            module.train(False)
            del module._basisexpansion
        for module in self.modules():
            for name in [name for name in module._buffers if name.startswith("indices_")]:  # of InnerBatchNorm
                indices = getattr(module, name).tolist()
                delattr(module, name)
                setattr(module, name, indices)

    def __getstate__(self) -> dict[str, Any]:
        from ._escnn_pickling import pack

        return pack(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_escnn()
        from ._escnn_pickling import unpack

        super().__setstate__(unpack(state))


def require_escnn() -> None:
    if find_spec("escnn") is None:
        raise InputError("EscnnScorer needs escnn: install gfortran, then pip install '.[escnn]' in mmcanon's clone")
