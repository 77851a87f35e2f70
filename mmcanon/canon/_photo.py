"""One photo of any size and kind: what a scorer sees of it, and the same kind of photo, upright."""

import math
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.files import Photo, levels_as_rgb
from mmcanon.geometry import Pose, Warp, WarpParams, framed, moves_whole_pixels, warp_any

from .scorers import LONGEST, normalise_for_scorer

_BLENDABLE_MODES = ("L", "LA", "RGB", "RGBA", "CMYK", "I", "I;16", "I;16L", "I;16B", "F")
_FLOAT_RANGE = (-0.25, 1.25)  # resizing may overshoot a little
_MOST_PIXELS = 250_000_000  # the largest photo that is read doubles at 45 degrees, and a long strip grows far more
_MAY_HOLD_ORIENTATION = ("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp")


def scorer_input(photo: Any, side: int, *, whole: bool = False) -> Tensor:
    """(1, 3, h, w): what `read_image` would give for this photo's file, normalised, and no larger than `side`.

    It is the middle square, or with `whole` all of the photo, but for the ends of a long strip.
    """
    pixels = Photo(photo).rgb() if isinstance(photo, Image.Image) else _as_rgb(_pixels(photo))
    size, side = pixels.shape[:2], min(side, *pixels.shape[:2])
    scale, longest = side / min(size), LONGEST * side if whole else side
    frame = min(round(size[0] * scale), longest), min(round(size[1] * scale), longest)
    view = framed(Pose(scale=scale), size, frame).warp_image(pixels, "edge")
    return normalise_for_scorer(torch.from_numpy(view).permute(2, 0, 1)[None] / 255)


def upright(photo: Any, pose: Pose, *, crop: bool = False) -> tuple[Any, Warp]:
    """The photo with `pose` undone, and the warp from the given pixels to the new ones.

    Quarter turns only move pixels. Any other angle is one resampling, into a frame that holds the whole picture, or
    with `crop`, into the largest one without black wedges.
    """
    warp = upright_warp(photo, pose, crop=crop)
    return warp_photo(photo, warp, crop=crop), warp


def upright_warp(photo: Any, pose: Pose, *, crop: bool) -> Warp:
    """The pose is that of the photo as a viewer shows it, so the warp also follows a PIL image's orientation tag."""
    change = pose.inverse()
    if isinstance(photo, Image.Image):
        mirror, quarters = Photo(photo).orientation
        change, size = change @ Pose.from_degrees(90 * quarters, mirror=mirror), (photo.height, photo.width)
    else:
        height, width = photo.shape[-2:] if isinstance(photo, Tensor) else photo.shape[:2]
        size = height, width
    warp = framed(change, size, "inside" if crop else "whole")
    if math.prod(warp.output_size) > max(_MOST_PIXELS, math.prod(size)):
        raise InputError(f"The turned photo would have more than {_MOST_PIXELS // 10**6} million pixels")
    return warp


def warp_photo(photo: Any, warp: Warp, *, crop: bool) -> Any:
    """A PIL image whose values cannot be blended, such as a palette's, takes the nearest mode in which they can."""
    params = WarpParams(warp, "edge" if crop else "constant")
    if not isinstance(photo, Image.Image):
        channels = photo.shape[0 if isinstance(photo, Tensor) else -1]
        return warp_any(photo, params, has_alpha=photo.ndim == 3 and channels in (2, 4))
    mode = photo.mode
    if mode not in _BLENDABLE_MODES:
        mode = "L" if mode == "1" else "RGB"
    if mode in ("L", "RGB") and photo.has_transparency_data:
        mode += "A"
    image = warp_any(photo if mode == photo.mode or moves_whole_pixels(warp) else photo.convert(mode), params)
    # A loader that follows the camera's tag would turn the upright photo away again.
    image.info = {key: value for key, value in image.info.items() if key not in _MAY_HOLD_ORIENTATION}
    return image


def _pixels(photo: Any) -> np.ndarray:
    """(h, w, 1 to 4 channels)."""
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


def _as_rgb(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype.kind == "f" and not _FLOAT_RANGE[0] <= pixels.min() <= pixels.max() <= _FLOAT_RANGE[1]:
        raise InputError(
            f"A photo of {pixels.dtype} must have values from 0 to 1, not from {pixels.min():.3g} to "
            f"{pixels.max():.3g}. Align it before it is normalised"
        )
    if pixels.dtype in (np.uint8, bool):
        return Photo(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)).rgb()
    return levels_as_rgb(pixels[..., [0, 0, 0, 1]] if pixels.shape[2] == 2 else pixels)
