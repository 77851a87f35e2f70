"""Drawing with smooth edges."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

_OVERSAMPLING = 3
_GRAIN = 3

Colour = Sequence[float] | np.ndarray
Points = Sequence[Sequence[float]] | np.ndarray


class Canvas:
    """An RGB picture that starts as a gradient from `top` to `bottom`."""

    def __init__(self, height: int, width: int, top: Colour, bottom: Colour) -> None:
        column = np.linspace(top, bottom, height * _OVERSAMPLING).clip(0, 255).astype(np.uint8)
        self._image = Image.fromarray(column[:, None].repeat(width * _OVERSAMPLING, axis=1))
        self._pen = ImageDraw.Draw(self._image)

    def polygon(self, corners: Points, colour: Colour) -> None:
        self._pen.polygon(_enlarged(corners), _rgb(colour))

    def box(self, left: float, top: float, right: float, bottom: float, colour: Colour) -> None:
        self._pen.rectangle(_enlarged([(left, top), (right, bottom)]), _rgb(colour))

    def ellipse(self, x: float, y: float, across: float, down: float, colour: Colour) -> None:
        self._pen.ellipse(_enlarged([(x - across, y - down), (x + across, y + down)]), _rgb(colour))

    def line(self, points: Points, width: float, colour: Colour) -> None:
        self._pen.line(_enlarged(points), _rgb(colour), max(round(width * _OVERSAMPLING), 1))

    def photograph(self, random: np.random.Generator, exposure: float | None = None) -> Image.Image:
        """The finished picture, with a camera's grain, and by default with its changes of exposure."""
        pixels = np.asarray(self._image.reduce(_OVERSAMPLING)) * (exposure or random.uniform(0.85, 1.1))
        return Image.fromarray((pixels + random.normal(0, _GRAIN, pixels.shape)).clip(0, 255).astype(np.uint8))


def _enlarged(points: Points) -> list[float]:
    return ((np.asarray(points) + 0.5) * _OVERSAMPLING - 0.5).ravel().tolist()


def _rgb(colour: Colour) -> tuple[int, ...]:
    return tuple(np.clip(colour, 0, 255).astype(int).tolist())
