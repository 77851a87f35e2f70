"""equiadapt's canonicalizers at 96 px, each with three 7 x 7 layers of width 16, as in its smallest example."""

from types import SimpleNamespace

from equiadapt import (
    ConvNetwork,
    ESCNNEquivariantNetwork,
    GroupEquivariantImageCanonicalization,
    OptimizedGroupEquivariantImageCanonicalization,
)
from torch import Tensor, nn

_NETWORK = {"in_shape": (3, 96, 96), "out_channels": 16, "kernel_size": 7, "num_layers": 3}
_VIEW = {"beta": 1.0, "input_crop_ratio": 0.8, "resize_shape": 96}


class _Equivariant(GroupEquivariantImageCanonicalization):
    def loss(self, images: Tensor) -> Tensor:
        return _prior_loss(self, images)


class _Optimised(OptimizedGroupEquivariantImageCanonicalization):
    def loss(self, images: Tensor) -> Tensor:
        return _prior_loss(self, images) + self.get_optimization_specific_loss()


def _prior_loss(canonicalizer: nn.Module, images: Tensor) -> Tensor:
    """Without the warp, as for ours."""
    canonicalizer.device = images.device
    canonicalizer.get_groupelement(images)
    return canonicalizer.get_prior_regularization_loss()


def canonicalizers() -> dict[str, nn.Module]:
    c4 = ESCNNEquivariantNetwork(**_NETWORK, num_rotations=4)
    c8 = SimpleNamespace(**_VIEW, group_type="rotation", num_rotations=8, artifact_err_wt=0, learn_ref_vec=False)
    return {
        "equiadapt C4": _Equivariant(c4, SimpleNamespace(**_VIEW), (3, 224, 224)),
        "equiadapt optimised C8": _Optimised(ConvNetwork(**_NETWORK), c8, (3, 224, 224)),
    }
