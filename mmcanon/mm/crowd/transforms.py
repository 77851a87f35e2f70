"""Pipeline steps that keep `gt_points`, an (n, 2) array counted from pixel centres, on their heads."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.structures import BaseDataElement

from mmcanon.errors import InputError
from mmcanon.geometry import (
    CROWD_MAGNITUDE,
    CROWD_PROBABILITY,
    Fill,
    Mobius,
    PatchDistribution,
    ScaleDistribution,
    Warp,
    WarpParams,
    crowd_padding,
)
from mmcanon.mm.transforms import RandomMobius, apply_warp, checked_size
from mmcanon.registry import TRANSFORMS

__all__ = ["CrowdCrops", "CrowdFlip", "CrowdMobius", "CrowdScale", "PackCrowdInputs", "in_file_pixels"]

_META_KEYS = ("sample_idx", "img_path", "ori_shape", "scale_factor", "shift")


@TRANSFORMS.register_module()
class CrowdMobius(RandomMobius):
    """MPD-CC: heads move with the picture, and those that leave the frame are dropped.

    With `auto_crowd`, the mirrored crowd fills the background and every mirrored head is labelled.
    The other options are those of `RandomMobius`.
    """

    def __init__(
        self,
        prob: float = CROWD_PROBABILITY,
        magnitude: float | Sequence[float] = CROWD_MAGNITUDE,
        auto_crowd: bool = False,
        d: complex = 1,
        fill: Fill = 0,
        views: str | Sequence[str] = Mobius.VIEWS,
    ) -> None:
        super().__init__(prob, magnitude, d, crowd_padding(auto_crowd), fill, views)


class _PointStep(BaseTransform):
    def _size(self, results: dict[str, Any]) -> tuple[int, int]:
        if not isinstance(results.get("img"), np.ndarray):
            raise InputError(f"{type(self).__name__} must come after LoadImageFromFile and before CrowdCrops")
        return checked_size(results, self)

    def _apply(self, warp: Warp | None, results: dict[str, Any]) -> dict[str, Any]:
        """For warps that cut nothing off, so every point is kept."""
        return apply_warp(results, WarpParams(warp, "edge") if warp else None, keep_points=True)


@TRANSFORMS.register_module()
class CrowdScale(_PointStep):
    """Resizes by `factor`, one value or a range to draw from, or by less if a side would exceed `max_side`.

    Predictions and metrics undo it, so they speak of the file's own pixels.
    """

    def __init__(self, factor: float | Sequence[float] = 1.0, max_side: int | None = None) -> None:
        self.scales = ScaleDistribution(factor, max_side)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        warp = self.scales.draw(self._size(results), np.random.random)
        factors = np.divide(warp.output_size, warp.input_size)[::-1]
        results["scale_factor"] = tuple((factors * results.get("scale_factor", 1)).tolist())
        return self._apply(warp, results)


@TRANSFORMS.register_module()
class CrowdFlip(_PointStep):
    """Swaps left and right with probability `prob`."""

    def __init__(self, prob: float = 0.5) -> None:
        if not 0 <= prob <= 1:
            raise InputError(f"The probability must be between 0 and 1, not {prob!r}")
        self.prob = prob

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        size = self._size(results)
        return self._apply(Warp.flip(size) if np.random.random() < self.prob else None, results)


@TRANSFORMS.register_module()
class CrowdCrops(_PointStep):
    """Cuts `count` random squares of `size` pixels. `img` and its labels become lists, so only packing may follow.

    Each square has its own `scale`, and is flipped with probability `flip`, all in one resampling.
    An image that is too small is padded with black. With probability `near_heads`, a square is placed so that it holds
    a random head, which spends fewer of them on empty ground. With probability `grey`, it loses its colour: a counter
    that never saw such a square finds almost nobody in a black-and-white photo.
    """

    def __init__(
        self,
        size: int = 128,
        count: int = 4,
        scale: float | Sequence[float] = 1.0,
        flip: float = 0,
        near_heads: float = 0,
        grey: float = 0,
    ) -> None:
        if not isinstance(count, int) or count < 1:
            raise InputError(f"CrowdCrops: count must be a positive whole number, not {count!r}")
        for name, chance in {"near_heads": near_heads, "grey": grey}.items():
            if not 0 <= chance <= 1:
                raise InputError(f"CrowdCrops: {name} must be between 0 and 1, not {chance!r}")
        self.count, self.near_heads, self.grey = count, near_heads, grey
        self._patches = PatchDistribution(size, scale, flip)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        size = self._size(results)
        warps = [self._patches.draw(size, np.random.random, self._head(results)) for _ in range(self.count)]
        crops = [apply_warp(dict(results), WarpParams(warp)) for warp in warps]
        moved = {key: [crop[key] for crop in crops] for key, value in crops[0].items() if value is not results.get(key)}
        results.update(moved, img=[self._at_times_grey(crop["img"]) for crop in crops], img_shape=warps[0].output_size)
        return results

    def _at_times_grey(self, image: np.ndarray) -> np.ndarray:
        if self.grey and image.shape[2:] == (3,) and np.random.random() < self.grey:
            return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        return image

    def _head(self, results: dict[str, Any]) -> np.ndarray | None:
        heads = results.get("gt_points", ())
        if self.near_heads and len(heads) and np.random.random() < self.near_heads:
            return heads[np.random.randint(len(heads))]
        return None


@TRANSFORMS.register_module()
class PackCrowdInputs(BaseTransform):
    """The last step. It gives `inputs` and `data_samples`, which are lists after `CrowdCrops`."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        images, points = results["img"], results.get("gt_points")
        if isinstance(images, np.ndarray):
            return {"inputs": _planes(images), "data_samples": _sample(results | _zoom(results.get("warp")), points)}
        samples = [_sample(results, heads) for heads in points or [None] * len(images)]
        return {"inputs": [_planes(image) for image in images], "data_samples": samples}


def in_file_pixels(points: torch.Tensor, sample: Any) -> torch.Tensor:
    """Undo the resizing and cutting of a packed sample."""
    scale, shift = (points.new_tensor(sample.get(key, unset)) for key, unset in (("scale_factor", 1), ("shift", 0)))
    return (points + 0.5 - shift) / scale - 0.5


def _zoom(warp: Warp | None) -> dict[str, list[float]]:
    """The scale and shift of a warp that does no more, as `SquareResize`'s, counted from the frame's outer edges."""
    matrix = None if warp is None else warp.matrix
    if matrix is None:
        return {}
    scale, shift = matrix.diagonal()[:2], matrix[:2, 2]
    if scale.min() <= 0 or not np.allclose(matrix[:, :2], np.eye(3, 2) * scale):
        return {}
    return {"scale_factor": scale.tolist(), "shift": (shift + 0.5 - scale / 2).round(6).tolist()}


def _planes(image: np.ndarray) -> torch.Tensor:
    """(3, h, w), from a greyscale image too."""
    return torch.from_numpy(np.ascontiguousarray(np.atleast_3d(image))).permute(2, 0, 1).expand(3, -1, -1).contiguous()


def _sample(results: dict[str, Any], points: np.ndarray | None) -> BaseDataElement:
    sample = BaseDataElement(metainfo={key: results[key] for key in _META_KEYS if key in results})
    if points is not None:
        sample.gt_points = torch.tensor(np.reshape(points, (-1, 2)), dtype=torch.float32)
    return sample
