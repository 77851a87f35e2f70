"""Steps that place a picture in a black frame: a disc, a letterbox or a shifted one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform

from mmcanon.errors import InputError
from mmcanon.geometry import Warp, WarpParams, disc
from mmcanon.registry import TRANSFORMS

from ._apply_warp import apply_warp, checked_size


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
