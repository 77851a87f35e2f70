"""An identity loss behind a batch-norm neck (Luo et al., 2019), for each stripe of the picture (Sun et al., 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.errors import InputError


class IdentityHead(nn.Module):
    """Standardises the features of each horizontal stripe, and in training names the identity from each on its own.

    Args:
        example: (n, channels, height, width) features of the backbone. With only one row, there is one stripe.
        num_classes: How many identities are trained on.
        stripes: More than one suits subjects that stand upright and fill the picture.
    """

    def __init__(self, example: Tensor, num_classes: int, stripes: int = 1) -> None:
        for name, value in (("num_classes", num_classes), ("stripes", stripes)):
            if not isinstance(value, int) or value < 1:
                raise InputError(f"ClipReIdent: head.{name} must be a positive whole number, not {value!r}")
        super().__init__()
        self.num_classes = num_classes
        self.stripes, channels = stripes if example.shape[2] > 1 else 1, example.shape[1]
        # The bias stays 0, so the features surround the origin and angles tell identities apart.
        self.norm = nn.BatchNorm1d(self.stripes * channels, affine=False)
        self.scale = nn.Parameter(torch.ones(self.stripes, channels))
        self.classifier = nn.Parameter(torch.zeros(self.stripes, num_classes, channels))

    def forward(self, features: Tensor) -> Tensor:
        """(n, stripes, channels)."""
        pooled = F.adaptive_avg_pool2d(features, (self.stripes, 1))[..., 0].transpose(1, 2)
        return self.norm(pooled.flatten(1)).view_as(pooled) * self.scale

    def losses(self, stripes: Tensor, identities: Tensor, label_smoothing: float) -> dict[str, Tensor]:
        if identities.min() < 0 or identities.max() >= self.num_classes:
            raise InputError(
                f"ClipReIdent's head needs identities numbered from 0 to {self.num_classes - 1}: "
                "give the training dataset renumber=True, and leave model.head.num_classes at None"
            )
        logits = torch.einsum("nsc,sic->nis", stripes, self.classifier)
        wanted = identities[:, None].expand(-1, self.stripes)
        return {"identity_loss": F.cross_entropy(logits, wanted, label_smoothing=label_smoothing)}
