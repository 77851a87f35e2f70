"""Random transforms for one sample, in the manner of torchvision v2."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import cv2
from torch.utils.data import get_worker_info
from torchvision.transforms import v2

from mmcanon.geometry import (
    CropDistribution,
    Distortion,
    Fill,
    Mobius,
    MobiusDistribution,
    TiltDistribution,
    check_fill,
)

from ._batch import uniform
from ._images import warp_image
from ._sample import image_size, is_picture, read_sample
from ._targets import apply_warp


class _RandomDistortion(v2.Transform):
    def __init__(self, distortion: Distortion, mask_fill: float) -> None:
        super().__init__()
        check_fill(mask_fill)
        self._distortion, self._mask_fill = distortion, mask_fill

    def forward(self, *inputs: Any) -> Any:
        if get_worker_info() is not None and cv2.getNumThreads() > 1:
            cv2.setNumThreads(0)  # as torch does for itself: the workers already fill the cores
        given = inputs if len(inputs) > 1 else inputs[0]
        if is_picture(given):  # looking for labels would add a fifth to the time of a small image
            params = self._distortion.draw(image_size(given), uniform)
            return given if params is None else warp_image(given, params)
        sample = read_sample(given)
        params = self._distortion.draw(sample.size, uniform)
        return apply_warp(sample, params, self._mask_fill) if params or sample.records else given

    def extra_repr(self) -> str:
        return repr(self._distortion)


class _ResizedCrop(_RandomDistortion):
    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._distortion = dataclasses.replace(self._distortion, crops=CropDistribution(size, scale, ratio))


class RandomMobius(_RandomDistortion):
    """With probability `p`, distort a sample by one of `views` at a uniform `magnitude`.

    It takes a PIL image, a (..., h, w) tensor, an (h, w, ...) array, or any nesting of those with torchvision's boxes,
    masks and keypoints, and returns the same kinds. `padding_mode` is `'constant'` (with `fill`), `'edge'` (MPD-IB) or
    `'reflect'`. Segmentation maps get `mask_fill` where the picture ends. A sample that holds `"warp": None` gets
    the `Warp` there.

    Examples:
        >>> from PIL import Image
        >>> RandomMobius(p=1)({"image": Image.new("RGB", (64, 48)), "warp": None})["warp"].output_size
        (48, 64)
    """

    def __init__(
        self,
        p: float = 0.6,
        magnitude: float | Sequence[float] = (0.2, 0.3),
        d: complex = 1,
        padding_mode: str = "constant",
        fill: Fill = 0,
        views: str | Sequence[str] = Mobius.VIEWS,
        mask_fill: float = 0,
    ) -> None:
        super().__init__(Distortion(MobiusDistribution(p, magnitude, d, views), padding_mode, fill), mask_fill)


class RandomHomography(_RandomDistortion):
    """With probability `p`, show a sample as a tilted camera would see it.

    `degrees`, `focal_length` and `axis` are those of `Homography.tilt`, each as one value or a range to draw from.
    The samples that it takes, and the other options, are those of `RandomMobius`.
    """

    def __init__(
        self,
        p: float = 0.6,
        degrees: float | Sequence[float] = (0, 55),
        focal_length: float | Sequence[float] = (1.3, 4),
        axis: float | Sequence[float] = (0, 360),
        padding_mode: str = "constant",
        fill: Fill = 0,
        mask_fill: float = 0,
    ) -> None:
        super().__init__(Distortion(TiltDistribution(p, degrees, focal_length, axis), padding_mode, fill), mask_fill)


class RandomMobiusResizedCrop(_ResizedCrop, RandomMobius):
    """`RandomMobius` and then `RandomResizedCrop(size, scale, ratio)`, in one resampling without aliasing.

    Every sample is cropped. The other options, `p` among them, are those of `RandomMobius`.
    """


class RandomHomographyResizedCrop(_ResizedCrop, RandomHomography):
    """`RandomHomography` with the crop of `RandomMobiusResizedCrop`, in one resampling without aliasing."""
