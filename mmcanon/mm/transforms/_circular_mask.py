"""Blacking out the corners."""

from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform

from mmcanon.geometry import disc
from mmcanon.registry import TRANSFORMS


@TRANSFORMS.register_module()
class CircularMask(BaseTransform):
    """Blacks out `img` beyond its largest centred circle, so that its corners do not show how it was turned.

    Put it last, just before packing: a later crop would move the circle off centre.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        image = results["img"]
        weights = disc(image.shape[:2])
        masked = image * (weights if image.ndim == 2 else weights[..., None])
        results["img"] = (masked if image.dtype.kind == "f" else np.rint(masked)).astype(image.dtype)
        return results

    def __repr__(self) -> str:
        return "CircularMask()"
