"""The scorer's frozen network, lent to the classifier."""

import copy
from typing import Any

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.backbones import create_backbone
from mmcanon.canon import Scorer
from mmcanon.canon.scorers import middle_square
from mmcanon.errors import InputError
from mmcanon.registry import MODELS


@MODELS.register_module()
class ScorerBackbone(BaseModule):
    """A `backbone=` for a `CanonClassifier` whose scorer has a frozen vision transformer, as `FeatureScorer` does.

    It gives that network's class token and mean patch token, at the whole number of patches that is nearest to the
    model's `classifier_size`. Its only weight is the position table for that size.

    Args:
        pretrained: Fetch that table when training starts. Otherwise the scorer's own is stretched.
    """

    _is_init: bool
    _scorer: Any

    def __init__(self, pretrained: bool = True) -> None:
        super().__init__()
        self.pretrained = pretrained

    def borrow(self, scorer: Scorer, size: int | None) -> int:
        """Returns the width of the features."""
        from timm.layers import resample_abs_pos_embed
        from timm.models import VisionTransformer

        network: Any = getattr(scorer, "backbone", None)
        has_table = isinstance(network, VisionTransformer) and network.pos_embed is not None
        if scorer.fitted_on != "features" or not has_table or size is None:
            raise InputError(
                "ScorerBackbone needs a classifier_size, and a FeatureScorer on a vision transformer such as DINOv2. "
                "With another scorer, use canon/folder_photos_finetune or give --backbone"
            )
        self.__dict__["_scorer"] = scorer  # not a submodule, or a checkpoint would hold its weights twice
        patch, prefix = network.patch_embed.patch_size[0], 0 if network.no_embed_class else network.num_prefix_tokens
        grid = max(round(size / patch), 1)
        self.side = grid * patch
        table = resample_abs_pos_embed(network.pos_embed.detach().clone(), [grid, grid], None, prefix)
        self.pos_embed = nn.Parameter(table, requires_grad=False)
        network.patch_embed.strict_img_size = False
        return 2 * network.num_features

    def init_weights(self) -> None:
        if self.pretrained and not self._is_init:
            sized = create_backbone(self._scorer.backbone_name, pretrained=True, img_size=self.side)
            self.pos_embed.copy_(sized.pos_embed.detach())
        self._is_init = True

    def forward(self, images: Tensor) -> tuple[Tensor]:
        if "_scorer" not in self.__dict__:
            raise InputError("ScorerBackbone works only as the backbone of a mmcanon.CanonClassifier")
        if images.shape[-2:] != (self.side, self.side):
            images = F.interpolate(middle_square(images).float(), self.side, mode="bilinear", antialias=True)
        network = copy.copy(self._scorer.backbone)  # the same layers, around another table
        network._parameters = {**network._parameters, "pos_embed": self.pos_embed}
        tokens = network.forward_features(self._scorer.as_backbone_expects(images)).float()
        return (torch.cat([tokens[:, 0], tokens[:, network.num_prefix_tokens :].mean(dim=1)], dim=1),)
