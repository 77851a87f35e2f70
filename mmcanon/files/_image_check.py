"""Telling a sound image file from a missing or broken one, fast enough for a million files."""

import os
from pathlib import Path

from PIL import Image, UnidentifiedImageError

_CLOSING_BYTES = {"JPEG": b"\xff\xd9", "MPO": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}


def image_fault(path: str | Path) -> str | None:
    """What is wrong with the image file, or None. A JPEG or PNG that starts and ends properly is not decoded."""
    try:
        with Path(path).open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 8, 0))
            tail = file.read()
            file.seek(0)
            with Image.open(file) as image:
                closing = _CLOSING_BYTES.get(image.format or "")
                if closing is None or not tail.endswith(closing):
                    image.load()
    except FileNotFoundError:
        return "is missing"
    except UnidentifiedImageError:
        return "is not an image"
    except Image.DecompressionBombError:
        return f"cannot be read (it has more than {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels)"
    except (OSError, SyntaxError, ValueError) as error:
        return f"cannot be read ({error})"
    return None
