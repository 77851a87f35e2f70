"""The convolution of both ResNet scorers. Their feature maps are channels-last, and run (component, field)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ._factored import Factors

_FEWEST_FIELDS = 32  # with fewer, the dense kernel is the quicker


class FieldConv(nn.Module):
    """A convolution whose kernel between two fields is a weighted sum of a fixed basis.

    Args:
        weight: (fields out, fields in, ...) weights, one for each kernel of the basis.
        factors: The basis, and its factored form.
    """

    _basis: Tensor

    def __init__(self, weight: Tensor, factors: Factors) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)
        self.factors = factors
        self.register_buffer("_basis", torch.tensor(factors.basis), persistent=False)

    def kernel(self) -> Tensor:
        """The dense (channels out, channels in, size, size) kernel."""
        kernel = torch.einsum("oib,bpqyx->poyxqi", self.weight.flatten(2), self._basis)
        return kernel.flatten(4).flatten(0, 1).permute(0, 3, 1, 2)

    def forward(self, features: Tensor) -> Tensor:
        if self.weight.shape[1] >= _FEWEST_FIELDS and runs_eagerly_on_cpu(features):
            return self.factors.convolve(features, self.weight.flatten(2))
        return F.conv2d(features, self.kernel(), padding=self._basis.shape[-1] // 2)


def runs_eagerly_on_cpu(features: Tensor) -> bool:
    """Whether tuning for a CPU's caches applies. GPUs, half precision and exporters do best with plain operations."""
    if torch.jit.is_tracing() or torch.compiler.is_compiling():
        return False
    return features.is_cpu and features.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def float32_on_cpu() -> torch.autocast:
    """Turns off a CPU's mixed precision, which gains less than the tuned layers that it would rule out."""
    return torch.autocast("cpu", enabled=False)
