"""Batch norm over the images of all GPUs."""

from pytorch_lightning.plugins import LayerSync
from timm.layers import convert_sync_batchnorm
from torch import nn


class TimmLayerSync(LayerSync):
    """Lightning's own conversion drops the activation that timm keeps inside the norms of EfficientNet and others."""

    def apply(self, model: nn.Module) -> nn.Module:
        return convert_sync_batchnorm(model)

    def revert(self, model: nn.Module) -> nn.Module:
        return model  # in evaluation mode, a synchronised norm is a plain one
