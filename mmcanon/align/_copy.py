"""One photo with its pose undone, stored as the original is."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mmcanon.files import Photo
from mmcanon.geometry import Pose, Warp

from ._encoding import encode_photo
from ._photos import opened

_BLENDED_MODES = ("L", "LA", "RGB", "RGBA", "CMYK", "I", "F")


def aligned_copy(original: Path, pose: Pose) -> bytes:
    """Quarter turns only move pixels, and any other pose is one resampling.

    A photo that is left alone is copied as it is, unless it lies turned in its file: many loaders ignore that tag.
    """
    quarters = round(pose.degrees.item() / 90)
    is_exact = not pose.replace(angle=pose.angle - quarters * np.pi / 2, mirror=False).differs(degrees=1e-3)
    with opened(original) as photo:
        if is_exact:
            copy = photo.turned(bool(pose.mirror), quarters if pose.mirror else -quarters)
        else:
            size = photo.image.height, photo.image.width
            copy = _resampled(photo, pose.inverse().as_warp(size, size[::-1] if quarters % 2 else size))
        return original.read_bytes() if is_exact and copy.is_as_stored else encode_photo(copy, original, is_exact)


def _resampled(photo: Photo, warp: Warp) -> Photo:
    """In a mode whose values can be blended, as near to the stored one as there is."""
    if photo.deep is not None:
        return replace(photo, deep=np.atleast_3d(_blended(photo.deep, warp, has_alpha=photo.deep.shape[2] == 4)))
    image = photo.image
    if image.mode.startswith("I;16"):
        mode, pixels = "I;16", np.asarray(image).astype("<u2")
    else:
        mode = image.mode if image.mode in _BLENDED_MODES else "L" if image.mode == "1" else "RGB"
        if image.has_transparency_data and mode in ("L", "RGB"):
            mode += "A"
        pixels = np.asarray(image if mode == image.mode else image.convert(mode))
    image.close()  # frees up to 400 MB
    pixels = _blended(pixels, warp, mode.endswith("A"), (0, 0, 0, 255) if mode == "CMYK" else 0)
    copy = Image.frombuffer(mode, warp.output_size[::-1], np.ascontiguousarray(pixels), "raw", mode, 0, 1)
    if mode == "I;16" and "transparency" in photo.info:
        copy.info["transparency"] = photo.info["transparency"]
    return replace(photo, image=copy)


def _blended(pixels: np.ndarray, warp: Warp, has_alpha: bool, fill: Any = 0) -> np.ndarray:
    """Colour is weighted by alpha, so that what hides under transparent pixels stays out of the edges."""
    if not has_alpha:
        return warp.warp_image(pixels, fill=fill)
    weighted = pixels.astype(np.float32)
    weighted[..., :-1] *= weighted[..., -1:]
    weighted = warp.warp_image(weighted)
    weighted[..., :-1] /= weighted[..., -1:].clip(min=1e-3)
    if pixels.dtype.kind == "f":
        return weighted.astype(pixels.dtype)
    return weighted.round().clip(0, np.iinfo(pixels.dtype).max).astype(pixels.dtype)
