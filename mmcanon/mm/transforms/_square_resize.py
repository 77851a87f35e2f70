"""Turning, resizing and cropping into a square, in one resampling."""

from functools import partial
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform

from mmcanon.errors import InputError
from mmcanon.geometry import Pose, Warp, WarpParams, framed
from mmcanon.registry import TRANSFORMS

from ._apply_warp import apply_warp, checked_size

PENDING_POSE = "mmcanon_pending_pose"


@TRANSFORMS.register_module()
class SquareResize(BaseTransform):
    """Resizes the shorter side of `img` to `size` and keeps the middle square. Angles are never bent.

    Labels move with it. Placed right after loading, it also applies the sample's re-alignment or a test rotation.
    What a turn uncovers is black, or with `padding_mode` `'edge'` or `'reflect'`, continued from the image.
    """

    def __init__(self, size: int, padding_mode: str = "constant") -> None:
        if not isinstance(size, int) or size < 1:
            raise InputError(f"{type(self).__name__}: size must be one positive whole number, not {size!r}")
        if padding_mode not in ("constant", "edge", "reflect"):
            raise InputError(f"padding_mode must be constant, edge or reflect, not {padding_mode!r}")
        self.size = size
        self.padding_mode = padding_mode

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        size = checked_size(results, self, self.padding_mode)
        pose = Pose(scale=self.size / min(size)) @ results.pop(PENDING_POSE, Pose())
        warp = self._augment(framed(pose, size, (self.size, self.size)))
        # Unless it shrinks a lot, the rim reads past the outermost pixel centres, and black there shows the turn.
        needs_rim = self.padding_mode == "constant" and self.size * 2 > min(size)
        resampler = partial(_warp_with_rim, warp) if needs_rim else None
        return apply_warp(results, WarpParams(warp, self.padding_mode, resampler=resampler))

    def _augment(self, warp: Warp) -> Warp:
        return warp

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


@TRANSFORMS.register_module()
class RandomSquareResize(SquareResize):
    """`SquareResize` with a random zoom, shift and turn, still in one resampling.

    Args:
        size: The side of the square.
        zoom: The range of the enlargement.
        shift: The largest shift along each axis, as a share of `size`.
        degrees: The largest turn either way. Turns are for baselines: they fight a canonicalizer's prior.
    """

    def __init__(
        self,
        size: int,
        zoom: tuple[float, float] = (1.0, 1.0),
        shift: float = 0.0,
        degrees: float = 0.0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__(size, padding_mode)
        if not isinstance(zoom, tuple | list) or len(zoom) != 2 or not 0 < zoom[0] <= zoom[1]:
            raise InputError(f"RandomSquareResize: zoom must be (low, high) with 0 < low <= high, not {zoom!r}")
        if not 0 <= shift <= 0.5:
            raise InputError(f"RandomSquareResize: shift must lie in [0, 0.5], not {shift}")
        if not 0 <= degrees <= 180:
            raise InputError(f"RandomSquareResize: degrees must lie in [0, 180], not {degrees}")
        self.zoom = zoom[0], zoom[1]
        self.shift = shift
        self.degrees = degrees

    def _augment(self, warp: Warp) -> Warp:
        square = warp.output_size
        pose = Pose.from_degrees(np.random.uniform(-self.degrees, self.degrees), np.random.uniform(*self.zoom))
        top, left = np.random.uniform(-self.shift, self.shift, size=2) * self.size
        return Warp.crop(square, top, left, square) @ pose.as_warp(square) @ warp


def _warp_with_rim(warp: Warp, image: np.ndarray) -> np.ndarray:
    image = np.pad(image, [(1, 1), (1, 1), (0, 0)][: image.ndim], mode="edge")
    return (warp @ Warp.crop((image.shape[0], image.shape[1]), 1, 1, warp.input_size)).warp_image(image)
