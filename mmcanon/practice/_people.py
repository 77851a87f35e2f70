"""Drawn people: in crowds with a point on each head, and alone against different backgrounds."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from mmcanon.files import write_csv, write_image

from ._canvas import Canvas

BODY_HEIGHT = 11.5  # from the centre of the head to the soles, in radii of the head
_SKINS = np.array([(244, 208, 177), (224, 172, 125), (176, 122, 80), (112, 74, 50)])
_HAIR = np.array([(30, 25, 22), (90, 58, 32), (200, 165, 90), (170, 170, 170)])
_CROWD_HEIGHT, _CROWD_WIDTH = 320, 448
_LEAST_GAP = 20
_SIGHTING_HEIGHT, _SIGHTING_WIDTH = 128, 64
_KNOWN, _UNSEEN = 30, 15


@dataclass(frozen=True)
class Person:
    """What stays the same in every picture of someone."""

    skin: np.ndarray
    hair: np.ndarray
    shirt: np.ndarray
    trousers: np.ndarray
    stripe_colour: np.ndarray
    stripes: int

    @classmethod
    def pick(cls, random: np.random.Generator) -> "Person":
        shirt, trousers, stripe_colour = random.uniform(20, ((240,), (150,), (240,)), (3, 3))
        return cls(random.choice(_SKINS), random.choice(_HAIR), shirt, trousers, stripe_colour, int(random.integers(4)))

    def draw(self, canvas: Canvas, x: float, y: float, radius: float, random: np.random.Generator) -> None:
        """With a head of this radius at (x, y), and arms and legs in a random position."""

        def at(*points: tuple[float, float]) -> np.ndarray:
            return np.array(points) * radius + (x, y)

        for side in (-1, 1):
            foot, hand = side * random.uniform(0.6, 1.7), side * random.uniform(1.8, 2.7)
            canvas.line(at((side * 0.65, 5.5), (foot, BODY_HEIGHT - 0.3)), 1.2 * radius, self.trousers)
            canvas.line(
                at((foot - 0.7, BODY_HEIGHT - 0.3), (foot + 0.7, BODY_HEIGHT - 0.3)), 0.6 * radius, (35, 30, 30)
            )
            canvas.line(at((side * 1.4, 1.7), (hand, 5.9)), 0.6 * radius, self.skin)
            canvas.line(at((side * 1.4, 1.6), (side * 0.55 + hand * 0.6, 4.2)), 0.85 * radius, self.shirt * 0.9)
        canvas.line(at((0, 0), (0, 1.5)), 0.8 * radius, self.skin * 0.9)
        canvas.polygon(at((-0.5, 1.25), (0.5, 1.25), (1.6, 1.6), (1.3, 6), (-1.3, 6), (-1.6, 1.6)), self.shirt)
        for level in np.linspace(1.6, 6, self.stripes + 2)[1:-1]:
            canvas.line(at((-1.35, level), (1.35, level)), 0.5 * radius, self.stripe_colour)
        canvas.ellipse(x, y - 0.15 * radius, radius, radius, self.hair)
        canvas.ellipse(x, y + 0.2 * radius, 0.82 * radius, 0.85 * radius, self.skin)
        for side in (-1, 1):
            canvas.ellipse(x + side * 0.33 * radius, y + 0.05 * radius, 0.1 * radius, 0.1 * radius, (30, 25, 25))


def write_crowds(folder: Path, random: np.random.Generator) -> None:
    """`train/` and `test/`, in which each image has a CSV file of its heads."""
    for split, count in (("train", 30), ("test", 8)):
        for number in range(count):
            image, heads = _draw_crowd(random)
            write_image(folder / split / f"{number:02}.jpg", image, quality=92)
            write_csv(folder / split / f"{number:02}.csv", ("x", "y"), heads.tolist())


def _draw_crowd(random: np.random.Generator) -> tuple[Image.Image, np.ndarray]:
    ground = random.uniform(130, 190) + random.uniform(-12, 12, 3)
    canvas = Canvas(_CROWD_HEIGHT, _CROWD_WIDTH, ground * 1.1, ground * 0.9)
    for x in range(-_CROWD_WIDTH, 2 * _CROWD_WIDTH, 70):
        canvas.line([(_CROWD_WIDTH / 4 + x / 2, 0), (x, _CROWD_HEIGHT)], 1, ground * 0.8)
    heads: list[np.ndarray] = []
    for place in random.integers(10, (_CROWD_WIDTH - 10, _CROWD_HEIGHT - 20), (random.integers(10, 70), 2)):
        if all(np.hypot(*(place - other)) > _LEAST_GAP for other in heads):
            heads.append(place)
    # From the back to the front, so that a body never hides a head.
    for x, y in sorted(heads, key=lambda place: place[1]):
        Person.pick(random).draw(canvas, x, y, 5 + 4 * y / _CROWD_HEIGHT, random)
    return canvas.photograph(random), np.array(heads)


def write_people(folder: Path, random: np.random.Generator) -> None:
    """`train/`, `gallery/` and `query/`, with a folder for each person. Nobody in the last two is in the first."""
    for identity in range(_KNOWN + _UNSEEN):
        person = Person.pick(random)
        for number, split in enumerate(["train"] * 5 if identity < _KNOWN else ["query", *["gallery"] * 4]):
            path = folder / split / f"person_{identity:02}" / f"{number}.jpg"
            write_image(path, _draw_sighting(person, random), quality=92)


def _draw_sighting(person: Person, random: np.random.Generator) -> Image.Image:
    canvas = Canvas(_SIGHTING_HEIGHT, _SIGHTING_WIDTH, *random.uniform(110, 220, (2, 3)))
    for left, top, width, height in random.uniform(
        (-20, -20, 10, 20), (_SIGHTING_WIDTH, _SIGHTING_HEIGHT / 2, 40, 60), (3, 4)
    ):
        canvas.box(left, top, left + width, top + height, random.uniform(80, 220, 3))
    radius = random.uniform(7.5, 9.3)
    top = random.uniform(1.3 * radius, _SIGHTING_HEIGHT - BODY_HEIGHT * radius)
    person.draw(canvas, _SIGHTING_WIDTH / 2 + random.uniform(-6, 6), top, radius, random)
    return canvas.photograph(random)
