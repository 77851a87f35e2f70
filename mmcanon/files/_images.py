"""Reading a picture as a viewer shows it."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from mmcanon.errors import InputError


def read_image(path: str | Path) -> np.ndarray:
    """(h, w, 3) RGB bytes, upright by the EXIF orientation. As in OpenCV, alpha is dropped and 16 bits become 8."""
    try:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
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
