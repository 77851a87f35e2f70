"""Levels that Pillow would cut to 8 bits, or cannot open. OpenCV decodes those.

Like Pillow, it turns a TIFF as it decodes, and with the flag used here no other format.
"""

from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from PIL import TiffImagePlugin
from PIL.ExifTags import Base as Tag

_MARKS = {"PNG": ";16", "PPM": "65535", "TIFF": ";16"}  # in the arguments of Pillow's decoder
_JPEG_2000_START = b"\xff\x4f\xff\x51"
_JPEG_2000_DEPTH = 42  # bytes after that start, less one
_FLOATS = 3  # as a TIFF's sample format


def has_deep_colour(stored: Any, path: str | Path) -> bool:
    """`stored` is the file as Pillow has opened it, before loading."""
    if stored.mode not in ("RGB", "RGBA"):
        return False
    if stored.format == "JPEG2000":
        content = Path(path).read_bytes()
        return 8 <= content[content.index(_JPEG_2000_START) + _JPEG_2000_DEPTH] < 16
    return stored.format in _MARKS and _MARKS[stored.format] in str(stored.tile[0][-1])


def float_tiff_size(file: IO[bytes]) -> tuple[int, int] | None:
    """The (width, height) in the header, or None unless this is a TIFF with the floats of each pixel together."""
    file.seek(0)
    if (start := file.read(8))[:4] not in (b"II*\0", b"MM\0*"):
        return None
    tags = TiffImagePlugin.ImageFileDirectory_v2(start)
    file.seek(tags.next)
    tags.load(file)
    is_readable = _FLOATS in tags.get(Tag.SampleFormat, ()) and tags.get(Tag.PlanarConfiguration, 1) == 1
    return (tags[Tag.ImageWidth], tags[Tag.ImageLength]) if is_readable else None


def deep_levels(path: str | Path) -> np.ndarray | None:
    """(h, w, 1, 3 or 4): grey, RGB or RGBA."""
    levels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if levels is None:
        return None
    return levels[..., None] if levels.ndim == 2 else levels[..., [2, 1, 0, 3][: levels.shape[2]]]
