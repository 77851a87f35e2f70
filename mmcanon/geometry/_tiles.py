"""The copies of a picture that mirror padding lays around it."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ._boxes import bounds, outlines
from ._plane import Affine, Chain, Size


class Strip(NamedTuple):
    """One copy along one axis: a coordinate t appears at sign * t + offset, and is seen between `low` and `high`."""

    sign: int = 1
    offset: float = 0
    low: float = -math.inf
    high: float = math.inf

    def shows(self, t: np.ndarray) -> np.ndarray:
        return (t > self.low) & (t < self.high)

    def overlaps(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        return (stop > self.low) & (start < self.high)


class Tile(NamedTuple):
    """One copy of the picture. By default, the picture itself."""

    x: Strip = Strip()
    y: Strip = Strip()

    @property
    def placement(self) -> Chain:
        return Chain((Affine.from_axes(self.x.sign, 1j * self.y.sign, complex(self.x.offset, self.y.offset)),))


def mirror_tiles(to_source: Chain, source_size: Size, size: Size) -> list[Tile]:
    """The picture itself, then every copy that a frame of `size` may show, however many rings out."""
    rim = outlines(np.array([[0, 0, size[1] - 1, size[0] - 1]]))
    left, top, right, bottom = bounds(to_source(rim))[0]
    columns, rows = _strips(left, right, source_size[1]), _strips(top, bottom, source_size[0])
    return [Tile(*strips) for strips in itertools.product(columns, rows)]


def _strips(first: float, last: float, length: int) -> list[Strip]:
    """The mirrors stand on the outermost pixels' centres, so those pixels are not repeated."""
    period = length - 1
    strips = [Strip()]
    if period == 0:
        return strips
    margin = 1 + (last - first) / length  # for the outer half of the rim's pixels
    first, last = first - margin, last + margin
    for number in range(math.floor(first / period), math.floor(last / period) + 1):
        if number != 0:
            # A point on a mirror is its own image, and belongs to the copy nearer the picture.
            low, high = (number * period, last) if number > 0 else (first, (number + 1) * period)
            sign, offset = (-1, (number + 1) * period) if number % 2 else (1, number * period)
            strips.append(Strip(sign, offset, *sorted([sign * (low - offset), sign * (high - offset)])))
    return strips
