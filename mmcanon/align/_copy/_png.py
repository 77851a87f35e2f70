"""A PNG is a list of chunks. Those that hold pixels are the encoder's, and the others are the original's."""

import io
import struct

from PIL import PngImagePlugin

from ._exif import turned_exif
from ._turn import Turn
from ._xmp import turned_xmp

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_ENCODED = b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"acTL", b"fcTL", b"fdAT", b"iDOT"
_OF_THE_MODE = b"bKGD", b"hIST", b"sBIT"
# A chunk whose last letter is a capital may depend on the pixels. These are known not to.
_SAFE = b"cHRM", b"cICP", b"cLLI", b"gAMA", b"iCCP", b"mDCV", b"sPLT", b"sRGB", b"tIME", b"pCAL", *_OF_THE_MODE
_XMP = "XML:com.adobe.xmp"
_RAW_EXIF = "Raw profile type exif", "Raw profile type APP1"  # as ImageMagick writes it
_OUTDATED_TEXT = (_XMP, *_RAW_EXIF, "exif:Orientation", "exif:PixelXDimension", "exif:PixelYDimension")


def with_png_chunks(encoded: bytes, original: bytes, turn: Turn) -> bytes:
    (new, _), (old, trailer), info = _split(encoded), _split(original), turn.photo.image.info
    has_same_mode, kept = new[0][1][8:10] == old[0][1][8:10], []
    for name, body in old:
        is_outdated = name.endswith(b"Xt") and body.partition(b"\0")[0].decode("latin-1") in _OUTDATED_TEXT
        if name in _ENCODED or name == b"eXIf" or is_outdated or (name in _OF_THE_MODE and not has_same_mode):
            continue
        if name[3:].isupper() and name not in _SAFE:
            turn.lost.add(f"the chunk {name.decode('latin-1')}")
        elif name == b"pHYs" and turn.swaps_sides:
            kept.append((name, body[4:8] + body[:4] + body[8:]))
        else:
            kept.append((name, body))
    as_text = (bytes.fromhex(info[key].split("\n", 3)[3]) for key in _RAW_EXIF if key in info)
    if exif := info.get("exif") or next(as_text, None):
        kept.append((b"eXIf", turned_exif(exif, turn)))
    if _XMP in info:
        kept.append((b"iTXt", _XMP.encode() + bytes(5) + turned_xmp(info[_XMP].encode(), turn)))
    if trailer.strip(b"\0"):
        turn.unturned.add("the attached video or data")

    # The standard wants the background and the histogram after the palette, and the colour tags before it.
    late = [chunk for chunk in kept if chunk[0] in (b"bKGD", b"hIST")]
    early = [chunk for chunk in kept if chunk not in late]
    pixels = next(place for place, (name, _) in enumerate(new) if name == b"IDAT")
    file = io.BytesIO()
    for chunk in (new[0], *early, *new[1:pixels], *late, *new[pixels:]):
        PngImagePlugin.putchunk(file, *chunk)
    return _SIGNATURE + file.getvalue() + trailer


def _split(content: bytes) -> tuple[list[tuple[bytes, bytes]], bytes]:
    """The name and body of each chunk, and what follows the last."""
    chunks, at, name = [], len(_SIGNATURE), b""
    while name != b"IEND" and at + 12 <= len(content):
        length, name = struct.unpack_from(">I4s", content, at)
        chunks.append((name, content[at + 8 : at + 8 + length]))
        at += length + 12
    return chunks, content[at:]
