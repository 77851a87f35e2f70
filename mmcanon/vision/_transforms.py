"""Random transforms for one sample, in the manner of torchvision v2."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten
from torch.utils.data import get_worker_info
from torchvision import tv_tensors
from torchvision.transforms import v2

from mmcanon.errors import InputError
from mmcanon.geometry import CropDistribution, Mobius, MobiusDistribution
from mmcanon.geometry._distortion import Distortion, WarpParams
from mmcanon.geometry._read import Fill

from ._images import warp_pil, warp_tensor
from ._random import uniform
from ._targets import warp_targets


class RandomMobius(v2.Transform):
    """With probability `p`, distort a sample by one of `views` at a uniform `magnitude`.

    It takes a PIL image, a (..., h, w) tensor, an (h, w, ...) array, or any nesting of those with torchvision's boxes,
    masks and keypoints, and returns the same kinds. `padding_mode` is `'constant'` (with `fill`), `'edge'` (MPD-IB) or
    `'reflect'`. Segmentation maps get `mask_fill` where the picture ends.

    >>> RandomMobius(p=1)(Image.new("RGB", (64, 48))).size
    (64, 48)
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
        super().__init__()
        self._distortion = Distortion(MobiusDistribution(p, magnitude, d, views), padding_mode, fill)
        self._mask_fill = mask_fill

    def forward(self, *inputs: Any) -> Any:
        sample = inputs if len(inputs) > 1 else inputs[0]
        leaves, nesting = tree_flatten(sample)
        images = _image_places(leaves)
        size = _size(leaves[images[0]])
        others = {place: leaf for place, leaf in enumerate(leaves) if place not in images}
        if any(_is_plain(leaf) and _size(leaf) == size for leaf in others.values()):
            raise InputError(
                "A plain tensor or array of the image's size would not move with it: "
                "wrap each picture in tv_tensors.Image, and each mask in tv_tensors.Mask"
            )
        drawn = self._distortion.draw(size, uniform)
        if drawn is None:
            return sample
        if get_worker_info() is not None and cv2.getNumThreads() > 1:
            cv2.setNumThreads(0)  # as torch does for itself: the workers already fill the cores
        changed = warp_targets(others, drawn, self._mask_fill) if others else {}
        changed |= {place: _warp_image(leaves[place], drawn) for place in images}
        return tree_unflatten([changed.get(place, leaf) for place, leaf in enumerate(leaves)], nesting)

    def extra_repr(self) -> str:
        return repr(self._distortion)


class RandomMobiusResizedCrop(RandomMobius):
    """`RandomMobius` and then `RandomResizedCrop(size, scale, ratio)`, in one resampling without aliasing.

    Every sample is cropped. The other options, `p` among them, are those of `RandomMobius`.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._distortion = dataclasses.replace(self._distortion, crops=CropDistribution(size, scale, ratio))


def _image_places(leaves: list[Any]) -> list[int]:
    """torchvision's rule: a plain tensor is the image only if it is the first, and nothing is marked as one."""
    marked = [
        at for at, leaf in enumerate(leaves) if isinstance(leaf, Image.Image | tv_tensors.Image | tv_tensors.Video)
    ]
    plain = [at for at, leaf in enumerate(leaves) if _is_plain(leaf)]
    if not marked and not plain:
        found = ", ".join(type(leaf).__name__ for leaf in leaves) or "nothing"
        raise InputError(f"The sample holds no PIL image, image tensor or array; found {found}")
    return marked or plain[:1]


def _is_plain(leaf: Any) -> bool:
    return isinstance(leaf, Tensor | np.ndarray) and not isinstance(leaf, tv_tensors.TVTensor) and leaf.ndim >= 2


def _size(image: Any) -> tuple[int, int]:
    if isinstance(image, Image.Image):
        return image.height, image.width
    return (image.shape[-2], image.shape[-1]) if isinstance(image, Tensor) else image.shape[:2]


def _warp_image(image: Any, drawn: WarpParams) -> Any:
    if isinstance(image, Image.Image):
        return warp_pil(image, drawn)
    if isinstance(image, np.ndarray):
        return drawn.image(image)
    if _size(image) != drawn.warp.input_size:
        raise InputError(f"The images of a sample must have one size, not {drawn.warp.input_size} and {_size(image)}")
    warped = warp_tensor(image, drawn)
    return tv_tensors.wrap(warped, like=image) if isinstance(image, tv_tensors.TVTensor) else warped
