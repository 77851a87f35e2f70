"""VGG as a source of feature maps."""

from typing import Any

from mmpretrain.models import VGG

from mmcanon.registry import MODELS


@MODELS.register_module()
class UnpooledVGG(VGG):
    """MMPretrain's VGG, with the same weights, whose stages end before their pooling and not after it."""

    def __init__(self, depth: int, out_indices: tuple[int, ...] = (3, 4), **kwargs: Any) -> None:
        super().__init__(depth, out_indices=out_indices, with_last_pool=False, **kwargs)
        for stage, following in zip(self.range_sub_modules, self.range_sub_modules[1:], strict=False):
            stage[1] = following[0] = stage[1] - 1
