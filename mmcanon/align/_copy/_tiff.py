"""A TIFF is a list of pages. Each gets new pixels, under its own tags."""

import io
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import tifftools
from PIL.ExifTags import Base as Tag

from mmcanon.canon import upright_warp
from mmcanon.errors import InputError
from mmcanon.files import Photo, open_photo
from mmcanon.geometry import Pose

from ._exif import RESOLUTIONS, SIZES, SUBJECTS, turned_subject
from ._turn import Turn, saved, saved_deep
from ._xmp import turned_resources, turned_xmp

# The tags that say how pixels are stored: size, depth, compression, strips, tiles, palette and chroma.
_ENCODED = {*range(256, 260), 262, 266, 273, 274, 277, 278, 279, 284, 288, 289, 292, 293, 317, 320, *range(322, 326)}
_ENCODED |= {338, 339, 347, *range(512, 522), *range(529, 533)}
_UNTRUE = {330: "the reduced pictures", 37724: "Photoshop's layers"}
_UNTRUE |= dict.fromkeys((33550, 33922, 34264, 34735, 34736, 34737, 50844), "the map coordinates")
_DEFLATE, _PLAIN_ALPHA = 8, 2
_SHAPE = '{"shape"'  # how tifffile begins its description
_MOST_READS = 2_000_000


def turned_tiff(content: bytes, turn: Turn, pose: Pose) -> bytes:
    """Pages may differ in size and orientation, so each has its own warp."""
    pages = _pages(content)
    with tempfile.TemporaryDirectory() as folder:
        turned = [_turned_page(pages[0], turn)]
        for page in pages[1:]:
            tifftools.write_tiff(page, file := Path(folder, "page.tif"), allowExisting=True)
            try:
                photo = open_photo(file)
            except InputError:
                turn.lost.add("the pages that cannot be read")
                continue
            warp = upright_warp(photo.image, pose, crop=turn.crop)
            turned.append(_turned_page(page, replace(turn, photo=photo, warp=warp)))
    tifftools.write_tiff(turned, copy := io.BytesIO())
    return copy.getvalue()


class _Bounded(io.BytesIO):
    """tifftools would follow a damaged file's circle of pages for ever."""

    reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self.reads += 1
        if self.reads > _MOST_READS:
            raise InputError("its list of pages does not end")
        return super().read(size)


def _pages(content: bytes) -> list[dict[str, Any]]:
    pages = tifftools.read_tiff(_Bounded(content))["ifds"]
    return [page | {"path_or_fobj": io.BytesIO(content)} for page in pages]


def _turned_page(page: dict[str, Any], turn: Turn) -> dict[str, Any]:
    old = {tag: entry for tag, entry in page["tags"].items() if "data" in entry}
    turn = replace(turn, stored_as=_values(old, Tag.Orientation)[0])
    new = _pages(_encoded(turn.photo, turn))[0]
    if _values(new["tags"], Tag.SamplesPerPixel) < _values(old, Tag.SamplesPerPixel):
        turn.lost.add("the further channels")
    old_depth, new_depth = (max(_values(tags, Tag.BitsPerSample)) for tags in (old, new["tags"]))
    if new_depth < old_depth:
        turn.lost.add("the depth beyond 8 bits")
    elif new_depth == old_depth and turn.photo.image.mode.startswith("I"):
        # Pillow takes such levels as they are, whatever these tags say that they mean.
        new["tags"].pop(Tag.SampleFormat, None)
        new["tags"] |= {tag: old[tag] for tag in old.keys() & {Tag.SampleFormat, Tag.PhotometricInterpretation}}
    if _values(old, Tag.PlanarConfiguration) != [1] and str(_values(old, Tag.ImageDescription)).startswith(_SHAPE):
        del old[Tag.ImageDescription]  # the copy's channels are interleaved
    if turn.photo.deep is not None and turn.photo.deep.shape[2] == 4:
        new["tags"][Tag.ExtraSamples] = {"datatype": tifftools.Datatype.SHORT, "data": [_PLAIN_ALPHA]}
    turn.lost.update(_UNTRUE[tag] for tag in old.keys() & _UNTRUE)
    new["tags"] |= _mended({tag: old[tag] for tag in old.keys() - _ENCODED - _UNTRUE.keys()}, turn)
    return new


def _encoded(photo: Photo, turn: Turn) -> bytes:
    if photo.deep is None:
        return saved(turn.pixels(photo.image), "TIFF", compression="tiff_adobe_deflate")
    return saved_deep(turn.pixels(photo.deep), ".tif", cv2.IMWRITE_TIFF_COMPRESSION, _DEFLATE)


def _values(tags: dict[int, Any], tag: int) -> list[int]:
    return tags[tag]["data"] if tag in tags else [1]


def _mended(tags: dict[int, Any], turn: Turn) -> dict[int, Any]:
    for tag, entry in tags.items():
        if tag in SIZES:
            entry.update(datatype=tifftools.Datatype.LONG, data=[turn.warp.output_size[SIZES[tag]]])
        elif tag in SUBJECTS:
            entry["data"] = turned_subject(entry["data"], turn)
        elif tag in (Tag.XMLPacket, Tag.ImageResources):
            stored = entry["data"].encode() if isinstance(entry["data"], str) else bytes(entry["data"])
            entry["data"] = (turned_xmp if tag == Tag.XMLPacket else turned_resources)(stored, turn)
        elif tag == Tag.ImageDescription and isinstance(entry["data"], str):
            entry["data"] = _with_new_shape(entry["data"], turn)
        elif tag == Tag.ExifOffset:
            for directory in entry["ifds"][0]:
                directory["tags"] = _mended(directory["tags"], turn)
    if tags.pop(Tag.MakerNote, None):  # it points into the old file
        turn.lost.add("the maker note")
    for across, down in RESOLUTIONS:
        if turn.swaps_sides and across in tags and down in tags:
            tags[across], tags[down] = tags[down], tags[across]
    return tags


def _with_new_shape(description: str, turn: Turn) -> str:
    """Readers of microscope stacks take the size from here: OME's XML, or the JSON of tifffile."""
    (old_height, old_width), (height, width) = turn.from_stored.input_size, turn.warp.output_size
    if description.startswith(_SHAPE):
        return re.sub(rf"\b{old_height}, {old_width}(?=(, [1-4])?\])", f"{height}, {width}", description, count=1)
    if turn.swaps_sides:
        description = re.sub(r"(?<=PhysicalSize)[XY]", lambda axis: "X" if axis[0] == "Y" else "Y", description)
    description = description.replace(f' SizeX="{old_width}"', f' SizeX="{width}"')
    return description.replace(f' SizeY="{old_height}"', f' SizeY="{height}"')
