"""HEIC and AVIF, which are lists of boxes. The `meta` box says how to turn and how to colour the pictures."""

import io
import re
import struct
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from mmcanon.canon import upright_warp
from mmcanon.files import Photo, levels_as_rgb
from mmcanon.geometry import Pose

from ._exif import EXIF_MARK, with_orientation
from ._turn import Turn
from ._xmp import turned_metadata, with_value

_ROTATION = re.compile(rb"(?<=\0\0\0\x09irot)[\0-\3]")
_COLOURS = re.compile(rb"(?<=colrnclx)....", re.DOTALL)  # the primaries and the transfer curve
_COLOUR_OPTIONS = "color_primaries", "transfer_characteristics"
_FAITHFUL = {"quality": -1, "chroma": 444, "matrix_coefficients": 0}
_NOT_WRITTEN = {rb"tmap": "the gain map"}
_NOT_WRITTEN_TO_AVIF = {rb"pixi\0{4}.[\x09-\x10]": "the depth beyond 8 bits", rb"clli|mdcv": "the HDR light levels"}


def with_rotation(content: bytes, turn: Turn, quarters: int) -> bytes | None:
    """The same file, shown turned further counter-clockwise, if it has a rotation to mend. Phones write one."""
    boxes, image = _boxes(content), turn.photo.image
    meta = boxes[b"meta"]
    if not _ROTATION.search(meta) or b"tmap" in meta:  # such a gain map states the turned size
        return None
    content = content.replace(meta, _ROTATION.sub(lambda old: bytes([(old[0][0] + quarters) % 4]), meta))
    # Viewers ignore the orientation in EXIF and XMP here, but converters hand it on.
    turn = replace(turn, stored_as=image.info.get("original_orientation") or 1)
    stored = _open_heic(content).info if image.format == "HEIF" else image.info
    exif, xmp = (stored.get("exif") or b"").removeprefix(EXIF_MARK), stored.get("xmp") or b""
    if len(tagged := with_orientation(exif, turn.orientation)) == len(exif):
        content = content.replace(exif, tagged)
    return content.replace(xmp, with_value(xmp, b"tiff:Orientation", turn.orientation))


def turned_heic(content: bytes, turn: Turn, pose: Pose) -> bytes:
    """At the original's depth, which Pillow cannot hold."""
    file, copy = _open_heic(content), _open_heic(None)
    options = _FAITHFUL if turn.is_exact else {"quality": 95}
    for picture in file:
        info, pixels = picture.info, np.asarray(picture)
        photo = turn.photo if info["primary"] else Photo(Image.fromarray(levels_as_rgb(np.atleast_3d(pixels))))
        warp = upright_warp(pixels, pose, crop=turn.crop)
        own = replace(turn, photo=photo, warp=warp, stored_as=photo.image.info.get("original_orientation") or 1)
        turned = own.pixels(pixels)
        colours = {name: value for name, value in info.get("nclx_profile", {}).items() if name in _COLOUR_OPTIONS}
        added = copy.add_frombytes(picture.mode, turned.shape[1::-1], turned.tobytes())
        added.info.update(info | turned_metadata(info, own) | colours | options)
        if info["depth_images"] or any("alpha" not in kind and "auxid:1" not in kind for kind in info.get("aux", ())):
            turn.lost.add("the depth or gain map")
    copy.save(encoded := io.BytesIO(), **options)
    return _with_other_boxes(encoded.getvalue(), content, turn, _NOT_WRITTEN)


def with_avif_boxes(encoded: bytes, original: bytes, turn: Turn) -> bytes:
    """Pillow hands the levels on as they are, but labels them as sRGB."""
    if colours := _COLOURS.search(_boxes(original).get(b"meta", b"")):
        meta = _boxes(encoded)[b"meta"]
        encoded = encoded.replace(meta, _COLOURS.sub(lambda _: colours[0], meta))
    exif = turn.photo.image.info.get("exif", b"").removeprefix(EXIF_MARK)
    if exif not in original and Tag.MakerNote in turn.photo.image.getexif().get_ifd(Tag.ExifOffset):
        turn.lost.add("the maker note's offsets")  # Pillow rebuilds EXIF that disagrees with the file's rotation
    return _with_other_boxes(encoded, original, turn, _NOT_WRITTEN | _NOT_WRITTEN_TO_AVIF)


def name_video(content: bytes, turn: Turn) -> None:
    if b"mpvd" in _boxes(content):
        turn.unturned.add("the attached video or data")


def _with_other_boxes(encoded: bytes, original: bytes, turn: Turn, not_written: dict[bytes, str]) -> bytes:
    boxes = _boxes(original)
    turn.lost.update(part for mark, part in not_written.items() if re.search(mark, boxes.get(b"meta", b"")))
    if b"sefd" in boxes:  # it points into the old file
        turn.lost.add("the camera's own data")
    name_video(original, turn)
    return encoded + boxes.get(b"mpvd", b"")


def _boxes(content: bytes) -> dict[bytes, bytes]:
    """The outermost ones, whole and by name."""
    boxes, at = {}, 0
    while at + 8 <= len(content):
        length, name = struct.unpack_from(">I4s", content, at)
        if length == 1:
            length = int.from_bytes(content[at + 8 : at + 16], "big")
        end = at + length if length >= 8 else len(content)
        boxes[name], at = content[at:end], end
    return boxes


def _open_heic(content: bytes | None) -> Any:
    from pillow_heif import HeifFile  # an optional dependency, without which no HEIC gets this far

    return HeifFile(content and io.BytesIO(content), convert_hdr_to_8bit=False)
