"""Reading a picture as a viewer shows it."""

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
    try:
        with Image.open(path) as stored:
            image = _upright(stored)
    except FileNotFoundError:
        raise InputError(f"{path} is missing") from None
    except UnidentifiedImageError:
        raise InputError(f"{path} is not an image") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read ({error})") from None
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
