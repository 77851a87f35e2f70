"""Captioned pictures, what is drawn on them, and the contact sheet that lays them out."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageFont

from mmcanon.files import SHEET_SOFTWARE, write_image
from mmcanon.geometry import Warp

_SIDE = 240
_PAIR_SIDE = 112
_PAIRS_IN_A_ROW = 5
_GAP = 8
_CAPTION_HEIGHT = 18
_LABEL_COLOUR = "#ffe600"


class Panel(NamedTuple):
    """A captioned picture, for a contact sheet or a page. Pictures are (h, w, 3) RGB bytes."""

    image: np.ndarray
    caption: str = ""
    points: np.ndarray | None = None  # (n, 2) on `image`, counted from pixel centres
    boxes: np.ndarray | None = None  # (n, 4), likewise
    beside: Sequence[np.ndarray] = ()  # more pictures to its right, such as the same one once aligned
    path: str = ""  # the image's file, which a page names below the caption

    @property
    def pictures(self) -> list[np.ndarray]:
        return [self.image, *self.beside]

    def fitted(self, side: int = _SIDE) -> "Panel":
        """At the size at which it is shown."""
        resize = _fit(self.image, side)
        return self._replace(
            image=resize.warp_image(self.image, "edge"),
            points=resize.warp_points([] if self.points is None else self.points),
            boxes=resize.warp_boxes([] if self.boxes is None else self.boxes),
            beside=[_fit(picture, side).warp_image(picture, "edge") for picture in self.beside],
        )


def save_panels(path: Path, panels: Sequence[Panel], columns: int, *, side: int = _SIDE) -> None:
    """Write a contact sheet, on which the longer side of each picture is `side`."""
    tiles = [_tile(panel.fitted(side), side) for panel in panels]
    width, height = (max(tile.size[axis] for tile in tiles) + _GAP for axis in (0, 1))
    sheet = Image.new("RGB", (columns * width + _GAP, math.ceil(len(tiles) / columns) * height + _GAP), "white")
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (index % columns * width + _GAP, index // columns * height + _GAP))
    tags = Image.Exif()
    tags[ExifTags.Base.Software] = SHEET_SOFTWARE
    write_image(path, sheet, exif=tags.tobytes())


def save_before_after(
    path: Path, before: Sequence[np.ndarray], after: Sequence[np.ndarray], captions: Sequence[str]
) -> None:
    """Write a contact sheet of small pairs, before on the left."""
    pairs = [Panel(left, caption, beside=[right]) for left, right, caption in zip(before, after, captions, strict=True)]
    save_panels(path, pairs, min(len(pairs), _PAIRS_IN_A_ROW), side=_PAIR_SIDE)


def draw_heads(image: np.ndarray, points: np.ndarray) -> Image.Image:
    """The picture at its own size, with a dot on each of the (n, 2) points and their count."""
    picture = Image.fromarray(image)
    pen, radius = ImageDraw.Draw(picture), max(max(picture.size) // 300, 2)
    _draw_dots(pen, points, radius)
    count, font = str(len(points)), _font(8 * radius)
    pen.text((2 * radius, radius), count, _LABEL_COLOUR, font, stroke_width=radius, stroke_fill="black")
    return picture


def with_heat(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """(h, w, 3) RGB bytes, and (h, w) values from 0, in blue, to 1, in red."""
    colours = matplotlib.colormaps["turbo"](np.clip(heat, 0, 1), bytes=True)[..., :3]
    return (image // 2 + colours // 2).astype(np.uint8)


def _fit(picture: np.ndarray, side: int) -> Warp:
    height, width = size = picture.shape[:2]
    scale = side / max(size)
    return Warp.resize(size, (max(round(height * scale), 1), max(round(width * scale), 1)))


def _tile(panel: Panel, side: int) -> Image.Image:
    first, *others = map(Image.fromarray, panel.pictures)
    pen = ImageDraw.Draw(first)
    _draw_dots(pen, np.asarray(panel.points), radius=2)
    for box in np.asarray(panel.boxes).round().tolist():
        pen.rectangle(box, outline=_LABEL_COLOUR)
    width = max(sum(picture.shape[1] for picture in panel.pictures), side * 2 // 3)  # with room for the caption
    tile, left = Image.new("RGB", (width, max(map(len, panel.pictures)) + _CAPTION_HEIGHT), "white"), 0
    for picture in (first, *others):
        tile.paste(picture, (left, _CAPTION_HEIGHT))
        left += picture.width
    ImageDraw.Draw(tile).text((0, 1), panel.caption, "black", _font(12))
    return tile


def _draw_dots(pen: ImageDraw.ImageDraw, points: np.ndarray, radius: int) -> None:
    for x, y in points.round().tolist():
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), _LABEL_COLOUR, "black")


def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, since Pillow's own has no accented letters."""
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), size)
