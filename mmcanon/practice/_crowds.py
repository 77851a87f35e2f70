"""Drawn crowds, with a point on each head."""

from pathlib import Path

import numpy as np
from PIL import Image

from mmcanon.files import write_csv, write_image

from ._canvas import Canvas
from ._person import Person

_HEIGHT, _WIDTH = 320, 448
_LEAST_GAP = 20


def write_crowds(folder: Path, random: np.random.Generator) -> None:
    """`train/` and `test/`, in which each image has a CSV file of its heads."""
    for split, count in (("train", 30), ("test", 8)):
        for number in range(count):
            image, heads = _draw_crowd(random)
            write_image(folder / split / f"{number:02}.jpg", image, quality=92)
            write_csv(folder / split / f"{number:02}.csv", ("x", "y"), heads.tolist())


def _draw_crowd(random: np.random.Generator) -> tuple[Image.Image, np.ndarray]:
    ground = random.uniform(130, 190) + random.uniform(-12, 12, 3)
    canvas = Canvas(_HEIGHT, _WIDTH, ground * 1.1, ground * 0.9)
    for x in range(-_WIDTH, 2 * _WIDTH, 70):
        canvas.line([(_WIDTH / 4 + x / 2, 0), (x, _HEIGHT)], 1, ground * 0.8)
    heads: list[np.ndarray] = []
    for place in random.integers(10, (_WIDTH - 10, _HEIGHT - 20), (random.integers(10, 70), 2)):
        if all(np.hypot(*(place - other)) > _LEAST_GAP for other in heads):
            heads.append(place)
    # From the back to the front, so that a body never hides a head.
    for x, y in sorted(heads, key=lambda place: place[1]):
        Person.pick(random).draw(canvas, x, y, 5 + 4 * y / _HEIGHT, random)
    return canvas.photograph(random), np.array(heads)
