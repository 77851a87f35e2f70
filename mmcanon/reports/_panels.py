"""A grid of captioned pictures with their labels drawn on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmcanon.errors import InputError
from mmcanon.files import write_image
from mmcanon.geometry import Warp

_SIDE = 240
_GAP = 8
_CAPTION_HEIGHT = 18
_DOT_RADIUS = 2
_LABEL_COLOUR = "#ffe600"


class Panel(NamedTuple):
    """(h, w, 3) RGB bytes, with (n, 2) points and (n, 4) boxes counted from pixel centres."""

    image: np.ndarray
    caption: str = ""
    points: np.ndarray | None = None
    boxes: np.ndarray | None = None

    def fitted(self) -> "Panel":
        """At the size at which it is shown."""
        height, width = size = self.image.shape[:2]
        scale = _SIDE / max(size)
        resize = Warp.resize(size, (max(round(height * scale), 1), max(round(width * scale), 1)))
        return Panel(
            resize.warp_image(self.image, "edge"),
            self.caption,
            resize.warp_points([] if self.points is None else self.points),
            resize.warp_boxes([] if self.boxes is None else self.boxes),
        )


def save_panels(path: Path, panels: Sequence[Panel], columns: int) -> None:
    if Image.registered_extensions().get(path.suffix.lower()) not in Image.SAVE:
        raise InputError(f"{path} must end in an image format's suffix, such as .png or .jpg")
    tiles = [_tile(panel.fitted()) for panel in panels]
    width, height = (max(tile.size[axis] for tile in tiles) + _GAP for axis in (0, 1))
    sheet = Image.new("RGB", (columns * width + _GAP, -(-len(tiles) // columns) * height + _GAP), "white")
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (index % columns * width + _GAP, index // columns * height + _GAP))
    write_image(path, sheet)


def _tile(panel: Panel) -> Image.Image:
    picture = Image.fromarray(panel.image)
    pen = ImageDraw.Draw(picture)
    for x, y in np.asarray(panel.points).round().tolist():
        pen.ellipse((x - _DOT_RADIUS, y - _DOT_RADIUS, x + _DOT_RADIUS, y + _DOT_RADIUS), _LABEL_COLOUR, "black")
    for box in np.asarray(panel.boxes).round().tolist():
        pen.rectangle(box, outline=_LABEL_COLOUR)
    tile = Image.new("RGB", (max(picture.width, _SIDE * 2 // 3), picture.height + _CAPTION_HEIGHT), "white")
    tile.paste(picture, (0, _CAPTION_HEIGHT))
    ImageDraw.Draw(tile).text((0, 1), panel.caption, "black", _font())
    return tile


def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's, since Pillow's own has no accented letters."""
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), 12)
