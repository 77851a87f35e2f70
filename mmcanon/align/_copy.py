"""One photo with its pose undone, in its original's format and with what the original said about itself."""

import io
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifftools
from PIL import Image, PngImagePlugin
from PIL.ExifTags import Base as Tag

from mmcanon.canon import upright_warp, warp_photo
from mmcanon.geometry import Pose, moves_whole_pixels

from ._photos import opened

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
# JPEG has no lossless mode that viewers read, and Pillow offers none for AVIF. These leave only rounding.
_FAITHFUL: dict[str, dict[str, Any]] = {
    "AVIF": {"quality": 100, "subsampling": "4:4:4"},
    "HEIF": {"quality": -1, "chroma": 444, "matrix_coefficients": 0},
    "JPEG": {"quality": 100, "subsampling": "4:4:4"},
    "WEBP": {"lossless": True},
}
_XMP_ORIENTATION = re.compile(rb"(?<=tiff:Orientation)(=['\"]|>)\d")
_PNG_HEADER_END = 33


def aligned_copy(original: Path, pose: Pose, *, crop: bool = False) -> bytes:
    """A photo that is left alone is copied as it is, unless a tag turns it: many loaders ignore that tag."""
    with opened(original) as photo:
        stored, warp = photo.image, upright_warp(photo.image, pose, crop=crop)
        is_exact = moves_whole_pixels(warp)
        if is_exact and photo.orientation == (False, 0) and not pose.differs(degrees=1e-3):
            return original.read_bytes()
        # The original's format, whatever its name says. A camera's MPO is a JPEG with previews.
        kind = "JPEG" if stored.format == "MPO" else stored.format if stored.format in _OPTIONS else "TIFF"
        options = _OPTIONS[kind] | _metadata(stored.info)
        if "dpi" in options and (round(pose.degrees.item() / 90) + photo.orientation[1]) % 2:
            options["dpi"] = options["dpi"][::-1]
        if is_exact or (kind == "WEBP" and re.findall(rb"VP8[ L]", original.read_bytes())[:1] == [b"VP8L"]):
            options |= _FAITHFUL.get(kind, {})
        if photo.deep is not None:  # which Pillow cannot write
            encoders = {"JPEG2000": _deep_jpeg_2000, "PNG": _deep_png, "PPM": _deep_ppm, "TIFF": _deep_tiff}
            return encoders[kind](warp_photo(photo.deep, warp, crop=crop), options)
        image = warp_photo(stored, warp, crop=crop)
        # Some encoders fall back on what the image remembers.
        image.info = {name: value for name, value in image.info.items() if name in ("transparency", "comment")}
        image.save(file := io.BytesIO(), kind, **options)
        return file.getvalue()


def _metadata(info: dict[Any, Any]) -> dict[str, Any]:
    options = {name: info[name] for name in ("icc_profile", "dpi") if info.get(name)}
    options["pnginfo"] = _colour_chunks(info)
    if exif := _without_orientation(info.get("exif")):
        options["exif"] = exif
    if isinstance(info.get("xmp"), bytes):
        options["xmp"] = _XMP_ORIENTATION.sub(rb"\g<1>1", info["xmp"])
        options["pnginfo"].add_itxt("XML:com.adobe.xmp", options["xmp"])
    return options


def _without_orientation(stored: bytes | None) -> bytes:
    with suppress(AttributeError, SyntaxError, TypeError, ValueError, struct.error):  # tags that a camera got wrong
        (exif := Image.Exif()).load(stored or b"")
        exif.pop(Tag.Orientation, None)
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


def _deep_png(levels: np.ndarray, options: dict[str, Any]) -> bytes:
    """OpenCV's pixels, behind the metadata that Pillow writes for a stand-in."""
    Image.new("RGB", (1, 1)).save(stand_in := io.BytesIO(), "PNG", **options)
    metadata = stand_in.getvalue().rpartition(b"IDAT")[0][_PNG_HEADER_END:-4]
    bare = cv2.imencode(".png", levels[..., [2, 1, 0, 3][: levels.shape[2]]])[1].tobytes()
    return bare[:_PNG_HEADER_END] + metadata + bare[_PNG_HEADER_END:]


def _deep_jpeg_2000(levels: np.ndarray, options: dict[str, Any]) -> bytes:
    lossless = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000]
    return cv2.imencode(".jp2", levels[..., [2, 1, 0, 3][: levels.shape[2]]], lossless)[1].tobytes()


def _deep_ppm(levels: np.ndarray, options: dict[str, Any]) -> bytes:
    return cv2.imencode(".ppm", levels[..., ::-1])[1].tobytes()


def _deep_tiff(levels: np.ndarray, options: dict[str, Any]) -> bytes:
    """OpenCV's pixels, with the tags that Pillow writes for a stand-in."""
    Image.new("RGBA"[: max(levels.shape[2], 3)], (1, 1)).save(stand_in := io.BytesIO(), "TIFF", **options)
    ordered = levels[..., [2, 1, 0, 3][: levels.shape[2]]] if levels.shape[2] > 1 else levels
    bare = cv2.imencode(".tif", ordered, [cv2.IMWRITE_TIFF_COMPRESSION, 8])[1].tobytes()
    page, described = (tifftools.read_tiff(file)["ifds"][0] for file in (io.BytesIO(bare), stand_in))
    page["tags"] = described["tags"] | page["tags"]
    tifftools.write_tiff(page, file := io.BytesIO())
    return file.getvalue()
