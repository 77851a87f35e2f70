"""Mending an EXIF block in place. Maker notes point into the block, so nothing in it may move."""

import struct
from contextlib import suppress

import numpy as np
from PIL.ExifTags import Base as Tag

from ._turn import Turn, saved

EXIF_MARK = b"Exif\0\0"
RESOLUTIONS = (Tag.XResolution, Tag.YResolution), (Tag.FocalPlaneXResolution, Tag.FocalPlaneYResolution)
SIZES: dict[int, int] = {Tag.ImageLength: 0, Tag.ImageWidth: 1, Tag.ExifImageHeight: 0, Tag.ExifImageWidth: 1}  # axes
SUBJECTS = 0x9214, 0xA214  # its area, and its location

_EMPTY = b"II*\0\x08\0\0\0" + bytes(6)
_SHORT, _LONG = 3, 4
_ENTRY = 12  # bytes: a tag, a type, a count, and a value or where to find it
_LONGEST = 65527  # what a JPEG has room for


class Block:
    """Bytes in TIFF's layout. Reading past their end raises `struct.error`."""

    def __init__(self, content: bytes) -> None:
        self.content = bytearray(content)
        self._order = "<" if content.startswith(b"II") else ">"

    def read(self, layout: str, at: int) -> tuple[int, ...]:
        return struct.unpack_from(self._order + layout, self.content, at)

    def write(self, layout: str, at: int, *values: int) -> None:
        struct.pack_into(self._order + layout, self.content, at, *values)

    def directory(self, pointer: int = 4) -> dict[int, int]:
        """Where the entry of each tag lies, in the directory whose offset stands at `pointer`."""
        start, end = self.span(pointer)
        return {self.read("H", at)[0]: at for at in range(start + 2, min(end, len(self.content) - _ENTRY + 1), _ENTRY)}

    def span(self, pointer: int = 4) -> tuple[int, int]:
        """Where that directory starts, and where the offset of the next one stands."""
        (start,) = self.read("I", pointer)
        return start, start + 2 + _ENTRY * self.read("H", start)[0]


def with_orientation(exif: bytes, orientation: int) -> bytes:
    """If the tag is missing, a longer first directory is added at the end."""
    block = Block(exif or _EMPTY)
    entries, (start, end) = block.directory(), block.span()
    if (at := entries.get(Tag.Orientation)) is None:
        old, place = block.content[start : end + 4], 2 + _ENTRY * sum(tag < Tag.Orientation for tag in entries)
        block.content += bytes(len(block.content) % 2)
        block.write("I", 4, new_start := len(block.content))
        block.content += old[:place] + bytes(_ENTRY) + old[place:]
        block.write("H", new_start, (end - start) // _ENTRY + 1)
        at = new_start + place
    block.write("HHIHH", at, Tag.Orientation, _SHORT, 1, orientation, 0)
    return bytes(block.content)


def turned_exif(exif: bytes, turn: Turn) -> bytes:
    """For turned pixels. What a camera got wrong stays as it is, and does not stop the rest from being mended."""
    block = Block(exif.removeprefix(EXIF_MARK))
    with suppress(struct.error):
        _mend(block, block.directory(), turn)
    with suppress(struct.error, KeyError):
        _mend(block, block.directory(block.directory()[Tag.ExifOffset] + 8), turn)
    with suppress(struct.error):
        _renew_thumbnail(block, turn)
    with suppress(struct.error, KeyError):
        _remove(block, block.directory()[Tag.Orientation])
    return bytes(block.content)


def turned_subject(values: list[int], turn: Turn) -> list[int]:
    """A centre, and perhaps a diameter or a width and height. A subject that is cut off shrinks to the origin."""
    centre, extent = np.array(values[:2]) + 0.5, np.resize(values[2:] or [0], 2)
    box = turn.box(np.array([centre - extent / 2, centre + extent / 2]))
    if box is None:
        return [0] * len(values)
    moved = [*(box.mean(axis=0) - 0.5).clip(0), *(box[1] - box[0])]
    return [round(value) for value in moved[: len(values)]]


def _mend(block: Block, entries: dict[int, int], turn: Turn) -> None:
    for tag in SIZES.keys() & entries.keys():
        block.write("HII", entries[tag] + 2, _LONG, 1, turn.warp.output_size[SIZES[tag]])
    for across, down in RESOLUTIONS:
        if turn.swaps_sides and across in entries and down in entries:
            first, second = (block.read("HII", entries[tag] + 2) for tag in (across, down))
            block.write("HII", entries[across] + 2, *second)
            block.write("HII", entries[down] + 2, *first)
    for tag in entries.keys() & SUBJECTS:
        kind, count, offset = block.read("HII", entries[tag] + 2)
        if kind == _SHORT and 2 <= count <= 4:
            at = offset if count > 2 else entries[tag] + 8
            block.write(f"{count}H", at, *turned_subject(list(block.read(f"{count}H", at)), turn))


def _renew_thumbnail(block: Block, turn: Turn) -> None:
    pointer = block.span()[1]
    if block.read("I", pointer) == (0,):
        return
    entries, small = block.directory(pointer), turn.thumbnail()
    thumbnail = saved(small, "JPEG")
    if {Tag.JpegIFOffset, Tag.JpegIFByteCount} <= entries.keys():
        (start,), (length,) = (block.read("I", entries[tag] + 8) for tag in (Tag.JpegIFOffset, Tag.JpegIFByteCount))
        is_sound = block.content.startswith(b"\xff\xd8", start)
        if is_sound:  # the old one may show what was cropped away
            block.content[start : start + length] = bytes(len(block.content[start : start + length]))
        if not is_sound or (len(thumbnail) > length and start + length < len(block.content)):
            start = len(block.content)
        if start + len(thumbnail) <= max(_LONGEST, len(block.content)):
            block.content[start : start + len(thumbnail)] = thumbnail
            block.write("I", entries[Tag.JpegIFOffset] + 8, start)
            block.write("I", entries[Tag.JpegIFByteCount] + 8, len(thumbnail))
            for tag, value in (Tag.ImageWidth, small.width), (Tag.ImageLength, small.height), (Tag.Orientation, 1):
                if tag in entries:
                    block.write("HIHH", entries[tag] + 2, _SHORT, 1, value, 0)
            return
    block.write("I", pointer, 0)
    turn.lost.add("the thumbnail")


def _remove(block: Block, entry: int) -> None:
    """From the first directory, whose later entries move up."""
    start, end = block.span()
    block.content[entry : end + 4] = block.content[entry + _ENTRY : end + 4] + bytes(_ENTRY)
    block.write("H", start, block.read("H", start)[0] - 1)
