"""Fitting a whole image into a frame of another shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform

from mmcanon.errors import InputError
from mmcanon.geometry import Warp, WarpParams
from mmcanon.registry import TRANSFORMS

from ._apply_warp import apply_warp, checked_size


@TRANSFORMS.register_module()
class Letterbox(BaseTransform):
    """Resizes `img` to fit `size`, one side or (height, width), and centres it on black. Labels move with it."""

    def __init__(self, size: int | Sequence[int]) -> None:
        sides = tuple(size) if isinstance(size, Sequence) else (size, size)
        if len(sides) != 2 or not all(isinstance(side, int) and side >= 1 for side in sides):
            raise InputError(f"Letterbox: size must be a positive whole number or (height, width), not {size!r}")
        self.size = sides[0], sides[1]

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        size = checked_size(results, self)
        scale = min(self.size[0] / size[0], self.size[1] / size[1])
        height, width = (max(round(side * scale), 1) for side in size)
        top, left = (self.size[0] - height) // 2, (self.size[1] - width) // 2
        resize = Warp.resize(size, (height, width))

        def frame(image: np.ndarray) -> np.ndarray:
            """In one warp, the black would bleed into the picture's rim."""
            framed = np.zeros((*self.size, *image.shape[2:]), image.dtype)
            framed[top : top + height, left : left + width] = resize.warp_image(image, "edge")
            return framed

        whole = Warp.crop((height, width), -top, -left, self.size) @ resize
        return apply_warp(results, WarpParams(whole, resampler=frame))

    def __repr__(self) -> str:
        return f"Letterbox(size={self.size})"
