"""A picture at its own size, with a dot on each head and the count."""

import numpy as np
from PIL import Image, ImageDraw

from ._panels import _LABEL_COLOUR, _font


def draw_heads(image: np.ndarray, points: np.ndarray) -> Image.Image:
    """From (h, w, 3) RGB bytes and (n, 2) points."""
    picture = Image.fromarray(image)
    pen, radius = ImageDraw.Draw(picture), max(max(picture.size) // 300, 2)
    for x, y in points.round().tolist():
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), _LABEL_COLOUR, "black")
    font = _font().font_variant(size=8 * radius)
    pen.text((2 * radius, radius), str(len(points)), _LABEL_COLOUR, font, stroke_width=radius, stroke_fill="black")
    return picture
