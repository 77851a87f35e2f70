"""One photo of any size and kind: what a scorer sees of it, and the same kind of photo, upright."""

import math
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.files import as_rgb
from mmcanon.geometry import Pose, Warp, is_quarter_turn

from ._normalisation import normalise_for_scorer

_BLENDABLE_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16", "F")
_FLOAT_RANGE = (-0.25, 1.25)  # resizing may overshoot a little


def scorer_input(photo: Any, longest_side: int) -> Tensor:
    """(1, 3, side, side): the middle square, normalised."""
    pixels = _pixels(photo)
    white = 1 if pixels.dtype.kind in "fb" else 65535 if pixels.dtype == np.uint16 else 255
    low, high = pixels.min() / white, pixels.max() / white
    if not _FLOAT_RANGE[0] <= low <= high <= _FLOAT_RANGE[1]:
        raise InputError(
            f"A photo of {pixels.dtype} must have values from 0 to {white}, not from {low * white:.3g} to "
            f"{high * white:.3g}. Align it before it is normalised"
        )
    size, side = pixels.shape[:2], min(longest_side, *pixels.shape[:2])
    colours = pixels[..., : 3 if pixels.shape[2] > 2 else 1]
    square = Pose(scale=side / min(size)).as_warp(size, (side, side)).warp_image(np.ascontiguousarray(colours), "edge")
    return normalise_for_scorer(torch.from_numpy(square.astype(np.float32)).permute(2, 0, 1)[None] / white)


def upright(photo: Any, pose: Pose) -> tuple[Any, Warp]:
    """A quarter turn moves pixels as they are. Any other angle gets a frame that holds the whole turned photo."""
    size = (photo.height, photo.width) if isinstance(photo, Image.Image) else _size(photo)
    for count in range(4):
        if is_quarter_turn(pose, count):
            linear = np.linalg.matrix_power([[0, -1], [1, 0]], count)
            return _turned_back(photo, count), Warp.about_centre(size, size[::-1] if count % 2 else size, linear)
    cos, sin = abs(math.cos(pose.angle.item())), abs(math.sin(pose.angle.item()))
    frame = round(size[0] * cos + size[1] * sin), round(size[0] * sin + size[1] * cos)
    warp = pose.inverse().as_warp(size, frame)
    return _warped(photo, warp), warp


def _size(photo: np.ndarray | Tensor) -> tuple[int, int]:
    height, width = photo.shape[-2:] if isinstance(photo, Tensor) else photo.shape[:2]
    return height, width


def _pixels(photo: Any) -> np.ndarray:
    """(h, w, 1 to 4 channels)."""
    if isinstance(photo, Image.Image):
        return as_rgb(photo)
    if not isinstance(photo, np.ndarray | Tensor):
        raise InputError(f"align takes a PIL image, an array or a tensor, not {type(photo).__name__}")
    pixels = photo
    if isinstance(photo, Tensor):
        pixels = (photo.float() if photo.is_floating_point() else photo).numpy(force=True)
        pixels = np.moveaxis(pixels, 0, -1) if photo.ndim == 3 else pixels
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.ndim != 3 or pixels.shape[2] > 4 or pixels.size == 0:
        layout = (
            "A tensor must be (channels, h, w)" if isinstance(photo, Tensor) else "An array must be (h, w, channels)"
        )
        raise InputError(f"{layout} or (h, w), with up to 4 channels, not {tuple(photo.shape)}")
    return np.asarray(pixels)


def _turned_back(photo: Any, count: int) -> Any:
    if isinstance(photo, Image.Image):
        return _without_orientation(photo.rotate(-90 * count, expand=True))
    if isinstance(photo, Tensor):
        return photo.rot90(-count, (-2, -1)).contiguous()
    return np.rot90(photo, -count).copy()


def _warped(photo: Any, warp: Warp) -> Any:
    if isinstance(photo, Image.Image):
        if photo.mode not in _BLENDABLE_MODES:
            photo = photo.convert("RGBA" if photo.has_transparency_data else "RGB")
        image = Image.fromarray(warp.warp_image(np.asarray(photo)))
        image.info = dict(photo.info)
        return _without_orientation(image)
    if isinstance(photo, Tensor):
        planes = torch.from_numpy(warp.warp_image(np.ascontiguousarray(_pixels(photo)))).permute(2, 0, 1)
        return planes.reshape(*photo.shape[:-2], *warp.output_size).to(photo).contiguous()
    return warp.warp_image(photo)


def _without_orientation(image: Image.Image) -> Image.Image:
    """A loader that follows the camera's tag would turn the upright photo away again."""
    image.info = {key: value for key, value in image.info.items() if key not in ("exif", "xmp", "XML:com.adobe.xmp")}
    return image
