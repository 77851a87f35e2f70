"""One photo with its pose undone, stored as the original is."""

import io
import re
import struct
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from mmcanon.files import Photo
from mmcanon.geometry import Pose, Warp

from ._photos import opened

_BLENDED_MODES = ("L", "LA", "RGB", "RGBA", "CMYK", "I", "F")
_OPTIONS: dict[str, dict[str, Any]] = {
    "AVIF": {"quality": 95},
    "BMP": {},
    "GIF": {},
    "HEIF": {"quality": 95},
    "JPEG": {"quality": 95},
    "JPEG2000": {},
    "PNG": {},
    "PPM": {},
    "TIFF": {"compression": "tiff_adobe_deflate"},
    "WEBP": {"quality": 95, "exact": True},
}


def aligned_copy(original: Path, pose: Pose) -> bytes:
    """Quarter turns only move pixels, and any other pose is one resampling. A photo left alone is copied as it is."""
    quarters = round(pose.degrees.item() / 90)
    is_exact = not pose.replace(angle=pose.angle - quarters * np.pi / 2, mirror=False).differs(degrees=1e-3)
    if is_exact and not quarters % 4 and not pose.mirror:
        return original.read_bytes()
    with opened(original) as photo:
        if is_exact:
            copy = photo.turned(bool(pose.mirror), quarters if pose.mirror else -quarters)
        else:
            size = photo.image.height, photo.image.width
            copy = _resampled(photo, pose.inverse().as_warp(size, size[::-1] if quarters % 2 else size))
        return _encoded(copy, original)


def _resampled(photo: Photo, warp: Warp) -> Photo:
    """In a mode whose values can be blended, as near to the stored one as there is."""
    if photo.deep is not None:
        return replace(photo, deep=_blended(photo.deep, warp, has_alpha=photo.deep.shape[2] == 4))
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
    return weighted.round().clip(0, np.iinfo(pixels.dtype).max).astype(pixels.dtype)


def _encoded(photo: Photo, original: Path) -> bytes:
    # The original's format, whatever its name says. A camera's MPO is a JPEG with previews.
    kind = "JPEG" if photo.format == "MPO" else photo.format if photo.format in _OPTIONS else "TIFF"
    if photo.deep is not None:  # which Pillow cannot write
        return cv2.imencode(f".{kind.lower()}", photo.deep[..., [2, 1, 0, 3][: photo.deep.shape[2]]])[1].tobytes()
    options = _OPTIONS[kind] | {name: photo.info[name] for name in ("icc_profile", "dpi") if photo.info.get(name)}
    options["exif"] = _without_orientation(photo.info.get("exif"))
    if kind == "PNG":
        options["pnginfo"] = _colour_chunks(photo.info)
    if kind == "WEBP":
        options["lossless"] = re.findall(rb"VP8[ L]", original.read_bytes())[:1] == [b"VP8L"]
    # Some encoders fall back on what the image remembers, such as its old orientation.
    photo.image.info = {name: value for name, value in photo.image.info.items() if name in ("transparency", "comment")}
    photo.image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def _without_orientation(stored: bytes | None) -> bytes:
    with suppress(AttributeError, SyntaxError, TypeError, ValueError, struct.error):  # tags that a camera got wrong
        (exif := Image.Exif()).load(stored or b"")
        exif.pop(ExifTags.Base.Orientation, None)
        return exif.tobytes() if exif else b""
    return b""


def _colour_chunks(info: dict[Any, Any]) -> PngImagePlugin.PngInfo:
    """Pillow reads these, but does not write them back."""
    chunks = PngImagePlugin.PngInfo()
    for name, chunk in (("gamma", b"gAMA"), ("chromaticity", b"cHRM")):
        if name in info:
            chunks.add(chunk, np.rint(np.ravel(info[name]) * 100_000).astype(">u4").tobytes())
    if "srgb" in info:
        chunks.add(b"sRGB", bytes([info["srgb"]]))
    return chunks
