"""Reading a picture as a viewer shows it."""

import math
import struct
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from mmcanon.errors import InputError

_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_image(path: str | Path) -> np.ndarray:
    """(h, w, 3) RGB bytes, upright by the EXIF orientation. As in OpenCV, alpha is dropped and 16 bits become 8."""
    return as_rgb(open_image(path))


def open_image(path: str | Path, least_side: int | None = None, max_pixels: float = math.inf) -> Image.Image:
    """Upright, in its stored mode. With `least_side`, a JPEG is decoded at a fraction of its size, which is quicker."""
    try:
        with Image.open(path) as stored:
            if stored.width * stored.height > max_pixels:
                raise Image.DecompressionBombError
            if least_side:
                stored.draft(None, (least_side, least_side))
            image = _upright(stored)
            image.format = stored.format
    except FileNotFoundError:
        raise InputError(f"{path} is missing") from None
    except UnidentifiedImageError:
        raise InputError(f"{path} is not an image") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        if isinstance(error, Image.DecompressionBombError) and max_pixels < math.inf:
            raise InputError(f"{path} has more than {max_pixels / 1e6:g} million pixels") from None
        raise InputError(f"{path} cannot be read ({error})") from None
    return image


def as_rgb(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these at 255
        levels = np.nan_to_num(np.asarray(image))
        scale = 1 / 256 if image.mode != "F" else 255 if levels.max() <= 1 else 1
        image = Image.fromarray((levels * scale).clip(0, 255).astype(np.uint8))
    image.info.pop("transparency", None)
    return np.array(image.convert("RGB"))


def _upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also rewrites the other tags, and fails on those that a camera got wrong."""
    image.load()
    try:
        turn = _TO_UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, struct.error):  # the pixels are sound all the same
        turn = None
    return image.copy() if turn is None else image.transpose(turn)
