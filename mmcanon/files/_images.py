"""The one image decoder. It reads a picture as a viewer shows it."""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from mmcanon.errors import InputError
from mmcanon.limits import MAX_PIXELS, shape_fault

from ._colours import as_rgb, levels_as_rgb
from ._deep import deep_levels, float_tiff_size, has_deep_colour
from ._paths import name_some

_THREADS = 8  # in checking files, the time goes into waiting for storage
_CLOSING_BYTES = {"JPEG": b"\xff\xd9", "MPO": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}
_LATE_METADATA = re.compile(rb"eXIf|Raw profile type|XML:com.adobe.xmp")  # ImageMagick writes these last
_MOST_METADATA = 2**17
_LEVELS = "mmcanon\0levels"  # no text in a file can have this key
# For each EXIF orientation: whether to mirror, and then how many quarter turns to make counter-clockwise.
ORIENTATIONS = {
    1: (False, 0),
    2: (True, 0),
    3: (False, 2),
    4: (True, 2),
    5: (True, 1),
    6: (False, 3),
    7: (True, 3),
    8: (False, 1),
}

PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # a printer's colour profile exceeds the usual 1 MB
if _READS_HEIC := find_spec("pillow_heif") is not None:
    from pillow_heif import register_heif_opener

    register_heif_opener()


@dataclass(frozen=True)
class Photo:
    """A picture as it lies in its file. Pillow holds 8 bits of colour, so `deep` has any deeper levels."""

    image: Image.Image
    deep: np.ndarray | None = None

    @property
    def orientation(self) -> tuple[bool, int]:
        """What a viewer does first: whether it mirrors, and then how many quarter turns it makes counter-clockwise."""
        self.image.load()  # this turns a TIFF and drops its tag
        return _to_upright(self.image)

    def rgb(self, *, as_stored: bool = False) -> np.ndarray:
        """(h, w, 3) bytes, as a viewer shows them or as they are stored."""
        mirror, quarters = (False, 0) if as_stored else self.orientation
        image = self.image if self.deep is None else Image.fromarray(levels_as_rgb(self.deep))
        if mirror:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        if quarters:
            image = image.transpose(Image.Transpose[f"ROTATE_{90 * quarters}"])
        return as_rgb(image)


def read_image(path: str | Path, least_side: int | None = None) -> np.ndarray:
    """(h, w, 3) RGB bytes. With `least_side`, a JPEG is decoded at a half, quarter or eighth if that leaves as much."""
    return open_photo(path, least_side).rgb()


def open_photo(path: str | Path, least_side: int | None = None) -> Photo:
    with _opened(path, least_side) as stored:
        deep = deep_levels(path) if has_deep_colour(stored, path) else stored.info.pop(_LEVELS, None)
        stored.load()
        return Photo(stored, deep)


def image_size(path: str | Path, least_side: int | None = None) -> tuple[int, int]:
    """The (height, width) that `read_image` would give, from the header alone where that says it."""
    with _opened(path, least_side) as stored:
        if stored.format == "PNG" and _LATE_METADATA.search(_tail(path, _MOST_METADATA)):
            stored.load()  # Pillow finds what follows the pixels only by decoding them
        # Pillow gives a TIFF's size upright already.
        is_sideways = stored.format != "TIFF" and _to_upright(stored)[1] % 2
        return stored.size if is_sideways else stored.size[::-1]


def image_fault(path: str | Path) -> str | None:
    """What is wrong with the image file, or None. A JPEG or PNG that starts and ends properly is not decoded."""
    try:
        with _opened(path) as stored:
            closing = _CLOSING_BYTES.get(stored.format or "")
            if closing is None or _tail(path, len(closing)) != closing:
                stored.load()
    except InputError as error:
        return str(error).removeprefix(f"{path} ")
    return None


def image_faults(paths: Sequence[str | Path]) -> dict[int, str]:
    """The path and fault of each unusable image, by its place among `paths`."""

    def faults_from(start: int) -> list[tuple[int, str]]:
        places = range(start, len(paths), _THREADS)
        return [(place, f"{paths[place]} {fault}") for place in places if (fault := image_fault(paths[place]))]

    with ThreadPoolExecutor(_THREADS) as pool:
        return dict(sorted(fault for share in pool.map(faults_from, range(_THREADS)) for fault in share))


def refuse_faults(faults: Sequence[str]) -> None:
    if faults:
        raise InputError(f"{len(faults)} of the images cannot be used: {name_some(faults)}")


@contextmanager
def _opened(path: str | Path, least_side: int | None = None) -> Iterator[Image.Image]:
    """The header. What goes wrong with it, or with decoding in the block, becomes an error that names the file."""
    try:
        if not Path(path).is_file():  # opening a pipe would never return
            raise FileNotFoundError
        # Given a name, Pillow maps an uncompressed TIFF into memory, and scrambles one that lies on its side.
        with Path(path).open("rb") as file:
            try:
                stored: Image.Image = Image.open(file)
            except UnidentifiedImageError:
                stored = _float_tiff(file, path)
            _require_within_limit(*stored.size)
            if least_side and stored.format in ("JPEG", "MPO"):
                stored.draft(None, (least_side, least_side))
            yield stored
    except FileNotFoundError:
        raise InputError(f"{path} is missing") from None
    except UnidentifiedImageError:
        raise InputError(f"{path} {_why_unknown(Path(path).suffix.lower())}") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(f"{path} has more than {MAX_PIXELS // 10**6} million pixels") from None
    except _PastLimitError as fault:
        raise InputError(f"{path} {fault}") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise InputError(f"{path} cannot be read ({' '.join(str(error).split())})") from None


def _float_tiff(file: IO[bytes], path: str | Path) -> Image.Image:
    """A grey stand-in of the upright size that carries the levels, for floats in colour or of 64 bits."""
    if size := float_tiff_size(file):
        _require_within_limit(*size)
    if not size or (levels := deep_levels(path)) is None:
        raise UnidentifiedImageError
    stand_in = Image.new("L", (levels.shape[1], levels.shape[0]))
    stand_in.format, stand_in.info[_LEVELS] = "TIFF", levels
    return stand_in


class _PastLimitError(Exception):
    pass


def _require_within_limit(width: int, height: int) -> None:
    if fault := shape_fault(height, width):
        raise _PastLimitError(fault)


def _why_unknown(suffix: str) -> str:
    if suffix in (".heic", ".heif", ".hif") and not _READS_HEIC:
        return "is HEIC, which needs: pip install 'mmcanon[heic]'"
    if suffix in (".tif", ".tiff"):
        return "is not an image, or is a rare kind of TIFF: save it as grey or RGB of 8 or 16 bits"
    return "is not an image"


def _tail(path: str | Path, count: int) -> bytes:
    with Path(path).open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - count, 0))
        return file.read()


def _to_upright(image: Image.Image) -> tuple[bool, int]:
    """`ImageOps.exif_transpose` also rewrites the other tags, and fails on those that a camera got wrong."""
    with suppress(SyntaxError, TypeError, ValueError, struct.error):  # the pixels are sound all the same
        return ORIENTATIONS.get(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1), (False, 0))
    return False, 0
