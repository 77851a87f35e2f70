"""The points of one image, and whether they fit it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmcanon.errors import InputError

_FARTHEST = 1e7


@dataclass(frozen=True)
class Heads:
    """(n, 2) points, the file that they are from, and the (height, width) that it gives for the image, if any."""

    points: np.ndarray
    source: Path
    size: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not (np.abs(self.points) < _FARTHEST).all():
            row = int((np.abs(self.points) < _FARTHEST).all(axis=1).argmin())
            raise InputError(f"{self.source}: point {row + 1} is no place in an image, but {self.points[row].tolist()}")

    @classmethod
    def none(cls, source: Path) -> "Heads":
        return cls(np.empty((0, 2)), source)

    def require_fit(self, image: Path, size: tuple[int, int]) -> None:
        """Refuse labels that were made for another picture, or are not in pixels."""
        misfit = f"The labels in {self.source} do not fit {image}, which is {size[1]} x {size[0]} pixels"
        if self.size is not None and tuple(self.size) != size:
            raise InputError(
                f"{misfit}: they give a width of {self.size[1]:g} and a height of {self.size[0]:g}. They may be boxes, "
                "or the photo may have been resized, or labelled without its EXIF rotation"
            )
        if (self.points % 1).any() and (np.abs(self.points) <= 1.01).all():
            raise InputError(f"{misfit}: all lie between 0 and 1. Multiply them by the width and the height")

    def count_outside(self, size: tuple[int, int]) -> int:
        return int(((self.points < -1) | (self.points > size[::-1])).any(axis=1).sum())
