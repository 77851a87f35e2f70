"""Drawn people, each seen several times against different backgrounds."""

from pathlib import Path

import numpy as np
from PIL import Image

from mmcanon.files import write_image

from ._canvas import Canvas
from ._person import HEIGHT, Person

_HEIGHT, _WIDTH = 128, 64
_KNOWN, _UNSEEN = 30, 15


def write_people(folder: Path, random: np.random.Generator) -> None:
    """`train/`, `gallery/` and `query/`, with a folder for each person. Nobody in the last two is in the first."""
    for identity in range(_KNOWN + _UNSEEN):
        person = Person.pick(random)
        for number, split in enumerate(["train"] * 5 if identity < _KNOWN else ["query", *["gallery"] * 4]):
            path = folder / split / f"person_{identity:02}" / f"{number}.jpg"
            write_image(path, _draw_sighting(person, random), quality=92)


def _draw_sighting(person: Person, random: np.random.Generator) -> Image.Image:
    canvas = Canvas(_HEIGHT, _WIDTH, *random.uniform(110, 220, (2, 3)))
    for left, top, width, height in random.uniform((-20, -20, 10, 20), (_WIDTH, _HEIGHT / 2, 40, 60), (3, 4)):
        canvas.box(left, top, left + width, top + height, random.uniform(80, 220, 3))
    radius = random.uniform(7.5, 9.3)
    top = random.uniform(1.3 * radius, _HEIGHT - HEIGHT * radius)
    person.draw(canvas, _WIDTH / 2 + random.uniform(-6, 6), top, radius, random)
    return canvas.photograph(random)
