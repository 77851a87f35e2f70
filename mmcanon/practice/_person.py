"""A drawn person, for crowds, street scenes and re-identification."""

from dataclasses import dataclass

import numpy as np

from ._canvas import Canvas

HEIGHT = 11.5  # from the centre of the head to the soles, in radii of the head
_SKINS = np.array([(244, 208, 177), (224, 172, 125), (176, 122, 80), (112, 74, 50)])
_HAIR = np.array([(30, 25, 22), (90, 58, 32), (200, 165, 90), (170, 170, 170)])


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
            canvas.line(at((side * 0.65, 5.5), (foot, HEIGHT - 0.3)), 1.2 * radius, self.trousers)
            canvas.line(at((foot - 0.7, HEIGHT - 0.3), (foot + 0.7, HEIGHT - 0.3)), 0.6 * radius, (35, 30, 30))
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
