"""Drawn class folders: moths that face any way, and road signs that are seen from straight ahead."""

import itertools
from pathlib import Path

import numpy as np
from PIL import Image

from mmcanon.evaluation import write_specimens
from mmcanon.files import write_image

from ._canvas import Canvas

_SIZE = 128
# The number of corners, and the direction of the first one in degrees.
_SHAPES = {"round": (48, 0), "square": (4, 45), "diamond": (4, 0), "octagon": (8, 22.5)}
_SYMBOLS: dict[str, list[tuple[tuple[float, float], ...]]] = {
    "bar": [((-1, 0), (1, 0))],
    "plus": [((-1, 0), (1, 0)), ((0, -1), (0, 1))],
    "cross": [((-0.7, -0.7), (0.7, 0.7)), ((-0.7, 0.7), (0.7, -0.7))],
}


def write_moths(folder: Path, random: np.random.Generator) -> None:
    """`train/` and `val/`, in each of which about half are turned at random."""
    write_specimens(folder / "train", per_class=30, turned_share=0.5, seed=int(random.integers(2**32)))
    write_specimens(folder / "val", per_class=8, turned_share=0.5, seed=int(random.integers(2**32)))


def write_signs(folder: Path, random: np.random.Generator) -> None:
    """`train/` and `val/`, with a class for each combination of a shape and a symbol."""
    for split, count in (("train", 24), ("val", 8)):
        for shape, symbol, number in itertools.product(_SHAPES, _SYMBOLS, range(count)):
            path = folder / split / f"{shape}_{symbol}" / f"{number:02}.jpg"
            write_image(path, _draw_sign(shape, symbol, random), quality=92)


def _draw_sign(shape: str, symbol: str, random: np.random.Generator) -> Image.Image:
    canvas = Canvas(_SIZE, _SIZE, random.uniform((110, 150, 190), (190, 210, 250)), random.uniform(90, 190, 3))
    centre, radius = _SIZE / 2 + random.uniform(-5, 5, 2), random.uniform(36, 48)
    canvas.line(np.array([centre, (centre[0], _SIZE)]), 6, (90, 90, 95))
    corners, first = _SHAPES[shape]
    angles = np.radians(first + np.arange(corners) * 360 / corners)
    outline = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    canvas.polygon(centre + outline, random.permutation([200, 40, random.uniform(30, 160)]))
    canvas.polygon(centre + 0.8 * outline, (245, 245, 240))
    for stroke in _SYMBOLS[symbol]:
        canvas.line(centre + 0.42 * radius * np.array(stroke), 0.16 * radius, (25, 25, 30))
    return canvas.photograph(random)
