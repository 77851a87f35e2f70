"""Contact sheets."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from mmcanon.files import write_image

_TILE = 112
_GAP = 10
_PAIRS_IN_A_ROW = 5


def save_before_after(
    path: Path, before: Sequence[np.ndarray], after: Sequence[np.ndarray], captions: Sequence[str]
) -> None:
    """Lay RGB images out in pairs, before on the left, with a caption between the two."""
    columns, rows = min(len(before), _PAIRS_IN_A_ROW), math.ceil(len(before) / _PAIRS_IN_A_ROW)
    pair_width, pair_height = 2 * _TILE + _GAP, _TILE + _GAP
    sheet = Image.new("RGB", (columns * pair_width + _GAP, rows * pair_height + _GAP), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    for index, (*pair, caption) in enumerate(zip(before, after, captions, strict=True)):
        left, top = index % columns * pair_width + _GAP, index // columns * pair_height + _GAP
        for side, picture in enumerate(pair):
            sheet.paste(ImageOps.pad(Image.fromarray(np.asarray(picture)), (_TILE, _TILE)), (left + side * _TILE, top))
        pen.text((left + _TILE, top + 2), caption, "white", font, anchor="mt", stroke_width=2, stroke_fill="black")
    write_image(path, sheet)
