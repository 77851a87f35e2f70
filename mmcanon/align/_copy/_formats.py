"""The way to a copy for each format, and the formats that Pillow writes whole."""

import io
import math
import re
from itertools import zip_longest
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageSequence

from mmcanon.canon import upright, upright_warp
from mmcanon.errors import InputError
from mmcanon.files import MAX_PIXELS, Photo
from mmcanon.geometry import Pose

from .._photos import opened
from ._heif import name_video, turned_heic, with_avif_boxes, with_rotation
from ._jpeg import turned_jpeg
from ._png import with_png_chunks
from ._tiff import turned_tiff
from ._turn import Turn, saved, saved_deep
from ._xmp import turned_metadata

_OPTIONS: dict[str, dict[str, Any]] = {"AVIF": {"quality": 95}, "WEBP": {"quality": 95, "exact": True}}
# Pillow offers no lossless AVIF. This leaves only rounding.
_FAITHFUL: dict[str, dict[str, Any]] = {"AVIF": {"quality": 100, "subsampling": "4:4:4"}, "WEBP": {"lossless": True}}
_DEEP: dict[str, Any] = {
    "JPEG2000": (".jp2", cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000),
    "PNG": (".png",),
    "PPM": (".ppm",),
}
# What Pillow does not write, by the bytes that give it away.
_NOT_WRITTEN = {
    "BMP": {rb"^.{70}DEBM": "the colour profile"},
    "GIF": {rb"XMP DataXMP": "XMP", rb"ICCRGBG1012": "the colour profile"},
    "JPEG2000": {rb"^.{,999}colr[\2\3]": "the colour profile", rb"<x:xmpmeta|JpgTiffExif|\0..xml <": "the metadata"},
    "PPM": {rb"^P.[\s\d]*#": "the comment"},
    "WEBP": {rb"C2PA....\0...jumb": "Content Credentials"},
}
_MOST_PIXELS_OF_ALL_FRAMES = 5 * MAX_PIXELS


def aligned_copy(original: Path, pose: Pose, *, crop: bool = False, lossless: bool = False) -> tuple[bytes, list[str]]:
    """The copy's bytes, and what is wrong with it. With `lossless`, a copy that would lack anything is refused.

    A photo that is left alone is copied as it is, unless a tag turns it: many loaders ignore that tag.
    """
    with opened(original) as photo:
        content = original.read_bytes()
        try:
            turn = Turn(photo, upright_warp(photo.image, pose, crop=crop), crop)
            if turn.is_exact and turn.orientation == 1 and photo.orientation == (False, 0):
                return content, []
            copy = _turned(content, turn, pose, lossless)
        except Exception as error:  # encoders and damaged metadata raise many kinds
            raise InputError(f"{original} cannot be copied ({' '.join(str(error).split())})") from error
    if lossless and turn.lost:
        raise InputError(f"{original} cannot be turned without losing {' and '.join(sorted(turn.lost))}")
    flaws = [f"Copied without {part}" for part in sorted(turn.lost)]
    return copy, flaws + [f"Copied without turning {part}" for part in sorted(turn.unturned)]


def _turned(content: bytes, turn: Turn, pose: Pose, lossless: bool) -> bytes:
    """In the original's format, whatever its name says."""
    kind = turn.photo.image.format or ""
    if kind in ("JPEG", "MPO"):
        return turned_jpeg(content, turn, lossless=lossless)
    if kind == "TIFF":
        return turned_tiff(content, turn, pose)
    # Every HEIC reader follows the file's rotation. Pillow leaves an AVIF's to its caller.
    if (kind == "HEIF" and turn.is_exact) or (kind == "AVIF" and lossless):
        copy = with_rotation(content, turn, -round(pose.degrees.item() / 90))
        if copy is not None and _shows_the_same(copy, content, pose):
            name_video(content, turn)
            return copy
    copy = turned_heic(content, turn, pose) if kind == "HEIF" else _encoded(content, turn, kind)
    if kind == "PNG":
        copy = with_png_chunks(copy, content, turn)
    elif kind == "AVIF":
        copy = with_avif_boxes(copy, content, turn)
    turn.lost.update(part for mark, part in _NOT_WRITTEN.get(kind, {}).items() if re.search(mark, content, re.DOTALL))
    if lossless and not _shows_the_same(copy, content, pose):
        turn.lost.add("the exact values of its pixels")
    return copy


def _encoded(content: bytes, turn: Turn, kind: str) -> bytes:
    if turn.photo.deep is not None:
        return saved_deep(turn.pixels(turn.photo.deep), *_DEEP[kind])
    info, options = turn.photo.image.info, dict(_OPTIONS.get(kind, {}))
    if turn.is_exact or (kind == "WEBP" and re.findall(rb"VP8[ L]", content)[:1] == [b"VP8L"]):
        options |= _FAITHFUL.get(kind, {})
    if kind != "PNG":
        options |= {name: info[name] for name in ("icc_profile", "comment") if info.get(name)}
        options |= turned_metadata(info, turn)
        if "dpi" in info:
            options["dpi"] = info["dpi"][::-1] if turn.swaps_sides else info["dpi"]
    film = Image.open(io.BytesIO(content))
    if (count := getattr(film, "n_frames", 1)) == 1:
        return saved(turn.pixels(turn.photo.image), kind, **options)

    if count * math.prod(turn.warp.output_size) > _MOST_PIXELS_OF_ALL_FRAMES:
        raise InputError(f"its frames have more than {_MOST_PIXELS_OF_ALL_FRAMES // 10**6} million pixels in all")
    frames, durations = [], []
    for frame in ImageSequence.Iterator(film):
        frames.append(turn.pixels(frame))
        durations.append(frame.info.get("duration", 0))
    if info.get("default_image"):  # a PNG's still picture, which is no frame
        del durations[0]
    options |= {name: info[name] for name in ("loop", "default_image") if name in info}
    if kind == "GIF":
        frames = [_with_palette(frame) if frame.mode == "RGBA" else frame for frame in frames]
        options["disposal"] = 2  # each frame is whole, so the one before must not show through it
    return saved(frames[0], kind, save_all=True, append_images=frames[1:], duration=durations, **options)


def _with_palette(frame: Image.Image) -> Image.Image:
    """Pillow's own way with alpha changes colours even where a palette could hold them all."""
    hidden = frame.getchannel("A").point(lambda alpha: 255 * (alpha < 128))
    if hidden.getbbox() is None:
        return frame.convert("RGB")
    indexed = frame.convert("RGB").quantize(255)
    indexed.putpalette(bytes(indexed.getpalette() or ()).ljust(3 * 256, b"\0"))
    indexed.paste(255, mask=hidden)
    indexed.info["transparency"] = 255
    return indexed


def _shows_the_same(copy: bytes, original: bytes, pose: Pose) -> bool:
    new, old = (ImageSequence.Iterator(Image.open(io.BytesIO(content))) for content in (copy, original))
    return all(
        after and before and np.array_equal(Photo(after).rgb(), Photo(upright(before, pose)[0]).rgb())
        for after, before in zip_longest(new, old)
    )
