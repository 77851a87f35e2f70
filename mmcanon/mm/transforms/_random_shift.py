"""Pad-and-crop, for a picture of any size."""

from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform

from mmcanon.errors import InputError
from mmcanon.geometry import Warp, WarpParams
from mmcanon.registry import TRANSFORMS

from ._apply_warp import apply_warp, checked_size


@TRANSFORMS.register_module()
class RandomShift(BaseTransform):
    """Moves `img` and its labels by whole pixels along each axis, up to `fraction` of the longer side, over black."""

    def __init__(self, fraction: float = 0.04) -> None:
        if not 0 <= fraction < 1:
            raise InputError(f"RandomShift: fraction must lie in [0, 1), not {fraction}")
        self.fraction = fraction

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        size = checked_size(results, self)
        reach = round(self.fraction * max(size))
        top, left = np.random.randint(-reach, reach + 1, 2).tolist()
        return apply_warp(results, WarpParams(Warp.crop(size, top, left, size)))

    def __repr__(self) -> str:
        return f"RandomShift(fraction={self.fraction})"
