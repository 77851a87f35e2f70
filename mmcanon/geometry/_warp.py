"""A chain of geometric steps between two frames, applied in one resampling."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ._resample import Size, resample_affine


@dataclass(frozen=True, eq=False)
class Warp:
    """Takes an image of `input_size` to one of `output_size`.

    >>> crop = Warp.crop((100, 200), top=10, left=50, size=(80, 80))
    >>> (Warp.flip((80, 80)) @ crop).warp_points([[50, 10]]).tolist()
    [[79.0, 0.0]]
    """

    input_size: Size
    output_size: Size
    _matrix: np.ndarray  # 3 x 3, from input (x, y, 1) to output

    @classmethod
    def about_centre(cls, input_size: Size, output_size: Size, linear: ArrayLike) -> Warp:
        """Apply a 2 x 2 matrix to (x, y) offsets from the centre, which lands on the output's centre."""
        matrix = np.eye(3)
        matrix[:2, :2] = linear
        matrix[:2, 2] = _centre(output_size) - matrix[:2, :2] @ _centre(input_size)
        return cls(input_size, output_size, matrix)

    @classmethod
    def resize(cls, input_size: Size, output_size: Size) -> Warp:
        """Stretch the frame's outer edges onto the output's."""
        stretch = np.divide(output_size, input_size)[::-1]
        return cls.about_centre(input_size, output_size, np.diag(stretch))

    @classmethod
    def flip(cls, size: Size) -> Warp:
        """Swap left and right."""
        return cls.about_centre(size, size, np.diag([-1.0, 1.0]))

    @classmethod
    def crop(cls, input_size: Size, top: float, left: float, size: Size) -> Warp:
        matrix = np.eye(3)
        matrix[:2, 2] = -left, -top
        return cls(input_size, size, matrix)

    def __matmul__(self, first: Warp) -> Warp:
        if first.output_size != self.input_size:
            raise ValueError(f"A warp from {self.input_size} cannot follow one to {first.output_size}")
        return Warp(first.input_size, self.output_size, self._matrix @ first._matrix)

    def inverse(self) -> Warp:
        return Warp(self.output_size, self.input_size, np.linalg.inv(self._matrix))

    def warp_points(self, xy: ArrayLike) -> np.ndarray:
        """Where the (n, 2) input points land. They are never clamped to the frame."""
        points = np.asarray(xy, dtype=np.float64).reshape(-1, 2)
        return points @ self._matrix[:2, :2].T + self._matrix[:2, 2]

    def warp_image(self, image: np.ndarray, padding_mode: str = "constant", fill: float = 0) -> np.ndarray:
        """Resample an (h, w) or (h, w, channels) array, without aliasing where it shrinks."""
        if image.shape[:2] != self.input_size:
            raise ValueError(f"This warp takes an image of size {self.input_size}, not {image.shape[:2]}")
        return resample_affine(image, np.linalg.inv(self._matrix), self.output_size, padding_mode, fill)


def _centre(size: Size) -> np.ndarray:
    return (np.array(size[::-1]) - 1) / 2
