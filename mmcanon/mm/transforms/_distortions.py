"""Möbius views and camera tilts as pipeline steps."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmcv.transforms.utils import cache_randomness

from mmcanon.files import file_generator
from mmcanon.geometry import (
    CropDistribution,
    Distortion,
    Fill,
    Mobius,
    MobiusDistribution,
    TiltDistribution,
    WarpParams,
    check_fill,
)
from mmcanon.registry import TRANSFORMS

from ._apply_warp import apply_warp, checked_size


class _RandomDistortion(BaseTransform):
    def __init__(self, distortion: Distortion, seg_fill: int) -> None:
        check_fill(seg_fill)
        self._distortion, self._seg_fill = distortion, seg_fill

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        checked_size(results, self, self._distortion.padding_mode)
        return apply_warp(results, self._draw(results), self._seg_fill)

    @cache_randomness
    def _draw(self, results: dict[str, Any]) -> WarpParams | None:
        return self._distortion.draw(results["img"].shape[:2], np.random.random)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._distortion})"


class _SeededByFile(_RandomDistortion):
    _keys: tuple[int, str]  # with the file's name, they seed its draw

    def _draw(self, results: dict[str, Any]) -> WarpParams | None:
        generator = file_generator(results.get("img_path") or str(results.get("sample_idx")), *self._keys)
        return self._distortion.draw(results["img"].shape[:2], generator.random)


class _ResizedCrop(_RandomDistortion):
    def __init__(
        self,
        scale: int | Sequence[int],
        crop_ratio_range: Sequence[float] = (0.08, 1.0),
        aspect_ratio_range: Sequence[float] = (3 / 4, 4 / 3),
        **options: Any,
    ) -> None:
        super().__init__(**options)
        crops = CropDistribution(scale, crop_ratio_range, aspect_ratio_range)
        self._distortion = dataclasses.replace(self._distortion, crops=crops)


@TRANSFORMS.register_module()
class RandomMobius(_RandomDistortion):
    """Distorts `img`, and with it any points, boxes, masks, keypoints and segmentation maps, once they are loaded.

    Args:
        prob: The share of samples to distort.
        magnitude: The range of |c|, or one value.
        d: Below 1, the picture also shrinks. The paper trains with 1, and ImageNet-PD is close to 0.75.
        padding_mode: `'constant'`, `'edge'` (MPD-IB) or `'reflect'`, which mirrors the labels too.
        fill: The constant, as one value or one for each channel in the order loaded (BGR).
        views: Those to choose from, with equal chances.
        seg_fill: The label of segmentation maps where the picture ends.
    """

    def __init__(
        self,
        prob: float = 0.6,
        magnitude: float | Sequence[float] = (0.2, 0.3),
        d: complex = 1,
        padding_mode: str = "constant",
        fill: Fill = 0,
        views: str | Sequence[str] = Mobius.VIEWS,
        seg_fill: int = 255,
    ) -> None:
        super().__init__(Distortion(MobiusDistribution(prob, magnitude, d, views), padding_mode, fill), seg_fill)


@TRANSFORMS.register_module()
class RandomMobiusResizedCrop(_ResizedCrop, RandomMobius):
    """`RandomMobius` and then MMPretrain's `RandomResizedCrop`, in one resampling without aliasing.

    Every sample is cropped to `scale`, one side or (height, width). The other options are those of `RandomMobius`.
    """


@TRANSFORMS.register_module()
class MobiusView(_SeededByFile, RandomMobius):
    """One fixed view of every sample, for evaluation.

    Given a range, each file has its own magnitude, which depends only on its name, its folder's name and `seed`.
    """

    def __init__(
        self,
        view: str,
        magnitude: float | Sequence[float] = (0.2, 0.3),
        d: complex = 1,
        padding_mode: str = "constant",
        fill: Fill = 0,
        seg_fill: int = 255,
        seed: int = 0,
    ) -> None:
        super().__init__(1, magnitude, d, padding_mode, fill, [view], seg_fill)
        self._keys = seed, view


@TRANSFORMS.register_module()
class RandomHomography(_RandomDistortion):
    """Shows `img` and its labels as a tilted camera would see them.

    Args:
        prob: The share of samples to tilt.
        degrees: The range of the tilt, or one value.
        focal_length: Its range or one value, in halves of the longer side. A short lens converges more.
        axis: The range of the axis, or one value: 0 moves the top away, and 90 the left side.
        padding_mode: `'constant'`, `'edge'` or `'reflect'`, which mirrors the labels too.
        fill: The constant, as one value or one for each channel in the order loaded (BGR).
        seg_fill: The label of segmentation maps where the picture ends.
    """

    def __init__(
        self,
        prob: float = 0.6,
        degrees: float | Sequence[float] = (0, 55),
        focal_length: float | Sequence[float] = (1.3, 4),
        axis: float | Sequence[float] = (0, 360),
        padding_mode: str = "constant",
        fill: Fill = 0,
        seg_fill: int = 255,
    ) -> None:
        super().__init__(Distortion(TiltDistribution(prob, degrees, focal_length, axis), padding_mode, fill), seg_fill)


@TRANSFORMS.register_module()
class RandomHomographyResizedCrop(_ResizedCrop, RandomHomography):
    """`RandomHomography` with the crop of `RandomMobiusResizedCrop`, in one resampling without aliasing."""


@TRANSFORMS.register_module()
class TiltView(_SeededByFile, RandomHomography):
    """One fixed tilt of every sample, for evaluation.

    Each file has its own axis, which depends only on its name, its folder's name and `seed`.
    """

    def __init__(self, degrees: float, focal_length: float = 2, seed: int = 0, **options: Any) -> None:
        super().__init__(1, degrees, focal_length, **options)
        self._keys = seed, "tilt"
