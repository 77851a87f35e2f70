"""A JPEG is a list of segments, then its pixels, and then whatever a camera has attached."""

import io
import re
import struct
from contextlib import suppress

from PIL import Image

from mmcanon.errors import InputError
from mmcanon.files import MAX_PIXELS, Photo

from ._exif import EXIF_MARK, Block, turned_exif, with_orientation
from ._turn import Turn, saved
from ._xmp import REGIONS, turned_resources, turned_xmp, with_value

# A segment is held as its marker and its body, so that its start says what it is.
_JFIF, _JFIF_THUMBNAIL, _ADOBE = b"\xe0JFIF\0", b"\xe0JFXX\0", b"\xeeAdobe"
_EXIF, _PHOTOSHOP = b"\xe1" + EXIF_MARK, b"\xedPhotoshop 3.0\0"
_XMP, _MORE_XMP = b"\xe1http://ns.adobe.com/xap/1.0/\0", b"\xe1http://ns.adobe.com/xmp/extension/\0"
_PROFILE, _INDEX = b"\xe2ICC_PROFILE\0", b"\xe2MPF\0"
_INDEX_ENTRIES = 0xB002
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_START, _SCAN, _END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_MAY_BE_A_PICTURE = 2**14  # bytes. Thermal cameras keep their readings in segments of their own


def turned_jpeg(content: bytes, turn: Turn, *, lossless: bool) -> bytes:
    """With `lossless` the pixels stay as they are, and the orientation tag says how to turn them."""
    segments, scans, end = _split(content)
    pictures, trailer, places = _attached(content, segments), b"", {}
    segments = _tagged(segments, turn.orientation) if lossless else [_mended(segment, turn) for segment in segments]
    if not lossless:
        options = {"quality": 100, "subsampling": "4:4:4"} if turn.is_exact else {"quality": 95}
        coding, scans, _ = _split(saved(turn.pixels(turn.photo.image), "JPEG", **options))
        segments = [*filter(_is_metadata, segments), *(segment for segment in coding if not segment.startswith(_JFIF))]
    if any(segment.startswith(b"\xebJP") and b"c2pa" in segment for segment in segments):
        turn.unturned.add("Content Credentials, whose signature no longer fits")

    others = b""
    for entry, (start, length) in sorted(pictures.items(), key=lambda item: item[1]):
        picture = _turned_attachment(content[start : start + length], turn, lossless)
        others, trailer = others + content[end:start], trailer + content[end:start]
        places[entry], trailer, end = (len(trailer), len(picture)), trailer + picture, start + length
        for place, segment in enumerate(segments):
            if segment.startswith(_XMP):
                segments[place] = with_value(segment, b"Item:Length", len(picture), old=b"%d" % length)
    if (others + content[end:]).strip(b"\0\xff"):
        turn.unturned.add("the attached video or data")
    return _joined(_indexed(segments, len(_joined(segments)) + len(scans), places)) + scans + trailer + content[end:]


def _split(content: bytes) -> tuple[list[bytes], bytes, int]:
    """The segments before the pixels, the pixels, and where they end."""
    segments, at, first_scan = [], len(_START), None
    while (marker := _MARKER.search(content, at)) and marker[0] != _END:
        at = marker.end() + int.from_bytes(content[marker.end() : marker.end() + 2], "big")
        if first_scan is None and marker[0] == _SCAN:
            first_scan = marker.start()
        elif first_scan is None:
            segments.append(marker[0][1:] + content[marker.end() + 2 : at])
    end = marker.end() if marker else len(content)
    return segments, content[first_scan:end], end


def _joined(segments: list[bytes]) -> bytes:
    return _START + b"".join(struct.pack(">BBH", 0xFF, part[0], len(part) + 1) + part[1:] for part in segments)


def _is_metadata(segment: bytes) -> bool:
    return segment[0] >= 0xE0 and not segment.startswith((_ADOBE, _JFIF_THUMBNAIL))


def _tagged(segments: list[bytes], orientation: int) -> list[bytes]:
    if not any(segment.startswith(_EXIF) for segment in segments):
        place = sum(segment[0] == _JFIF[0] for segment in segments[:2])
        segments = [*segments[:place], _EXIF, *segments[place:]]
    first = next(segment for segment in segments if segment.startswith(_EXIF))
    tagged = _EXIF + with_orientation(first.removeprefix(_EXIF), orientation)
    segments = [tagged if segment is first else segment for segment in segments]
    return [with_value(part, b"tiff:Orientation", orientation) if part.startswith(_XMP) else part for part in segments]


def _mended(segment: bytes, turn: Turn) -> bytes:
    for mark, mend in ((_EXIF, turned_exif), (_XMP, turned_xmp), (_PHOTOSHOP, turned_resources)):
        if segment.startswith(mark):
            return mark + mend(segment.removeprefix(mark), turn)
    if segment.startswith(_JFIF_THUMBNAIL) or (segment.startswith(_JFIF) and any(segment[13:15])):
        turn.lost.add("the thumbnail")
    if segment.startswith(_JFIF):
        across, down = segment[9:11], segment[11:13]
        return segment[:9] + (down + across if turn.swaps_sides else across + down) + bytes(2)
    if segment.startswith(_MORE_XMP):  # which is known by its digest, and so cannot change
        if REGIONS.search(segment) or re.search(rb"G(Depth|Image):Data", segment):
            turn.unturned.add("the regions or pictures in extended XMP")
    elif len(segment) > _MAY_BE_A_PICTURE and 0xE1 <= segment[0] <= 0xEA and not segment.startswith(_PROFILE):
        turn.unturned.add("the camera's own data")
    return segment


def _attached(content: bytes, segments: list[bytes]) -> dict[int, tuple[int, int]]:
    """The start and length of each further picture, by the place of its entry in the index."""
    pictures = {}
    for segment in segments:
        if segment.startswith(_INDEX):
            index = Block(segment.removeprefix(_INDEX))
            with suppress(KeyError, struct.error):  # only the first picture has a list
                size, first = index.read("II", index.directory()[_INDEX_ENTRIES] + 4)
                for entry in range(first + 16, first + size, 16):
                    length, offset = index.read("II", entry + 4)
                    start = content.index(segment[1:]) + len(_INDEX) - 1 + offset
                    if content.startswith(_START, start):  # editors drop the pictures and keep the list
                        pictures[entry] = start, length
    return pictures


def _indexed(segments: list[bytes], length: int, places: dict[int, tuple[int, int]]) -> list[bytes]:
    """`length` is the first picture's, and `places` count from its end."""
    if not places:
        return segments
    at = next(at for at, segment in enumerate(segments) if segment.startswith(_INDEX))
    index, origin = Block(segments[at].removeprefix(_INDEX)), len(_joined([*segments[:at], _INDEX]))
    index.write("I", index.read("I", index.directory()[_INDEX_ENTRIES] + 8)[0] + 4, length)
    for entry, (start, size) in places.items():
        index.write("II", entry + 4, size, length + start - origin)
    return [*segments[:at], _INDEX + index.content, *segments[at + 1 :]]


def _turned_attachment(content: bytes, turn: Turn, lossless: bool) -> bytes:
    """A gain map, a depth map, a preview or the other half of a stereo pair."""
    image = Image.open(io.BytesIO(content))
    if lossless and "exif" not in image.info:  # then it follows the first picture's tag
        return content
    if image.width * image.height > MAX_PIXELS:
        raise InputError(f"it holds a picture of more than {MAX_PIXELS // 10**6} million pixels")
    return turned_jpeg(content, turn.on(Photo(image)), lossless=lossless)
