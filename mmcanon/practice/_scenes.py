"""Drawn outdoor scenes, of which half lie on their side or upside down."""

from pathlib import Path

import numpy as np
from PIL import Image

from mmcanon.files import write_image

from ._canvas import Canvas
from ._people import BODY_HEIGHT, Person

_HEIGHT, _WIDTH = 240, 320
_TURNS = (0, 90, 0, 270, 0, 180)


def write_scenes(folder: Path, random: np.random.Generator) -> None:
    """Each file's name ends in its counter-clockwise turn, in degrees."""
    for number, degrees in enumerate(_TURNS * 6):
        image = _draw_scene(random).rotate(degrees, expand=True)
        write_image(folder / f"{number:02}_turned_{degrees}.jpg", image, quality=92)


def _draw_scene(random: np.random.Generator) -> Image.Image:
    canvas = Canvas(_HEIGHT, _WIDTH, random.uniform((50, 110, 190), (130, 170, 240)), (255, 245, 235))
    for x, y in random.uniform((0, 10), (_WIDTH, 60), (3, 2)):
        for right, down, radius in ((-16, 3, 9), (0, 0, 13), (17, 4, 8)):
            canvas.ellipse(x + right, y + down, 1.5 * radius, radius, (250, 250, 252))
    horizon, grass = random.uniform(120, 150), random.uniform((70, 130, 50), (150, 175, 90))
    ridge = np.column_stack([np.linspace(-1, _WIDTH, 8), horizon - random.uniform(5, 55, 8)])
    canvas.polygon([*ridge, (_WIDTH, _HEIGHT), (-1, _HEIGHT)], random.uniform((110, 125, 150), (140, 150, 175)))
    canvas.box(-1, horizon, _WIDTH, _HEIGHT, grass)
    house, tree, other_tree = random.permutation([65, 160, 255]) + random.uniform(-15, 15, 3)
    _draw_house(canvas, house, horizon + 30, random)
    for x in (tree, other_tree):
        _draw_tree(canvas, x, horizon + random.uniform(15, 40), random)
    for x in (random.uniform(90, 140), random.uniform(180, 230)):
        head = random.uniform(7, 10)
        Person.pick(random).draw(canvas, x, random.uniform(210, 232) - BODY_HEIGHT * head, head, random)
    return canvas.photograph(random)


def _draw_house(canvas: Canvas, x: float, ground: float, random: np.random.Generator) -> None:
    half, eaves = random.uniform(38, 50), ground - random.uniform(52, 70)
    canvas.box(x - half, eaves, x + half, ground, random.uniform((200, 170, 140), (250, 240, 220)))
    roof = [(x - half - 7, eaves), (x, eaves - 36), (x + half + 7, eaves)]
    canvas.polygon(roof, random.uniform((110, 40, 30), (180, 80, 70)))
    canvas.box(x - 8, ground - 32, x + 8, ground, (95, 60, 40))
    for left in (x - half + 9, x + half - 25):
        canvas.box(left, eaves + 12, left + 16, eaves + 30, (90, 130, 170))


def _draw_tree(canvas: Canvas, x: float, ground: float, random: np.random.Generator) -> None:
    height, leaves = random.uniform(60, 85), random.uniform((25, 85, 30), (70, 130, 60))
    canvas.line([(x, ground), (x, ground - height)], 8, (95, 65, 40))
    for right, down in random.uniform(-18, 18, (14, 2)):
        canvas.ellipse(x + right, ground - height + down, 15, 13, leaves * random.uniform(0.85, 1.2))
