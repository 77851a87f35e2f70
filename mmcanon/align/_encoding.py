"""Storing a changed photo in its original's format, with what the original said about itself."""

import io
import re
import struct
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, PngImagePlugin, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from mmcanon.files import Photo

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


def encode_photo(photo: Photo, original: Path, is_faithful: bool) -> bytes:
    """With `is_faithful`, a lossy format is asked to lose as little as it can."""
    # The original's format, whatever its name says. A camera's MPO is a JPEG with previews.
    kind = "JPEG" if photo.format == "MPO" else photo.format if photo.format in _OPTIONS else "TIFF"
    options = _OPTIONS[kind] | _metadata(photo.info)
    if is_faithful or (kind == "WEBP" and re.findall(rb"VP8[ L]", original.read_bytes())[:1] == [b"VP8L"]):
        options |= _FAITHFUL.get(kind, {})
    if photo.deep is not None:  # which Pillow cannot write
        encoders = {"JPEG2000": _deep_jpeg_2000, "PNG": _deep_png, "PPM": _deep_ppm, "TIFF": _deep_tiff}
        return encoders[kind](photo.deep, options)
    # Some encoders fall back on what the image remembers, such as its old orientation.
    photo.image.info = {name: value for name, value in photo.image.info.items() if name in ("transparency", "comment")}
    photo.image.save(file := io.BytesIO(), kind, **options)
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
    """One deflated strip. OpenCV would drop the colour profile."""
    (height, width, channels), strip = (
        levels.shape,
        zlib.compress(levels.astype(levels.dtype.newbyteorder("<")).tobytes(), 1),
    )
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags.update({Tag.ImageWidth: width, Tag.ImageLength: height, Tag.Compression: 8})
    tags.update({Tag.SamplesPerPixel: channels, Tag.BitsPerSample: (8 * levels.itemsize,) * channels})
    tags[Tag.PhotometricInterpretation] = 1 if channels == 1 else 2  # grey or RGB
    if levels.dtype.kind == "f":
        tags[Tag.SampleFormat] = (3,) * channels
    tags.update({Tag.RowsPerStrip: height, Tag.StripOffsets: 0, Tag.StripByteCounts: len(strip)})
    if channels == 4:
        tags[Tag.ExtraSamples] = 2  # alpha
    if "icc_profile" in options:
        tags[Tag.InterColorProfile] = options["icc_profile"]
    if "dpi" in options:
        tags[Tag.XResolution], tags[Tag.YResolution] = options["dpi"]
    tags.save(file := io.BytesIO())
    return file.getvalue() + strip
