"""The view of a tilted camera as a value."""

from __future__ import annotations

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

from mmcanon.errors import InputError

from ._plane import Affine, Chain, Projective, Size, as_array, centre
from ._warp import FrameMap


class Homography(FrameMap):
    """Takes the input point (x, y) to `matrix @ (x, y, 1)`, divided by its last entry. Straight lines stay straight.

    x runs right and y down from the image's centre, in units of half its longer side. Any multiple of the matrix is
    the same map. Points on the other side of the camera from the centre have no image, and become NaN.

    Examples:
        >>> Homography.tilt(60, focal_length=math.inf).warp_points([[4, 0], [8, 4]], (9, 9)).round(2).tolist()
        [[4.0, 2.0], [8.0, 4.0]]
    """

    def __init__(self, matrix: ArrayLike = ((1, 0, 0), (0, 1, 0), (0, 0, 1))) -> None:
        values = as_array(matrix, np.float64)
        if values.shape != (3, 3) or not np.isfinite(values).all():
            raise InputError(f"A homography is a 3 x 3 matrix of finite numbers, not {values.tolist()}")
        if np.linalg.matrix_rank(values) < 3:
            raise InputError(f"The homography {values.tolist()} is singular: it flattens the picture into a line")
        self._map = Projective(values / (values[2, 2] or np.abs(values).max()))

    @classmethod
    def tilt(cls, degrees: float, axis: float = 0, focal_length: float = 2) -> Homography:
        """The picture seen from `degrees` off its normal. Its centre, and the line of the axis, stay in place.

        Args:
            degrees: The tilt, less than 90 either way.
            axis: The line that the picture turns about, in degrees counter-clockwise from the horizontal. A positive
                tilt moves the top away at 0, the left side at 90, the bottom at 180 and the right side at 270.
            focal_length: In halves of the longer side. 2 is a 36 mm lens on a full-frame camera.
        """
        if not abs(degrees) < 90:
            raise InputError(f"A tilt must be less than 90 degrees either way, not {degrees}")
        if not focal_length > 0:
            raise InputError(f"The focal length must be above 0, not {focal_length}")
        if not math.isfinite(axis):
            raise InputError(f"The axis must be an angle in degrees, not {axis}")
        x, y = -math.sin(math.radians(axis)), -math.cos(math.radians(axis))  # towards the side that moves away
        loss, depth = 1 - math.cos(math.radians(degrees)), math.sin(math.radians(degrees)) / focal_length
        entries = 1 - loss * x * x, -loss * x * y, 0, -loss * x * y, 1 - loss * y * y, 0, depth * x, depth * y, 1
        return cls._unchecked(Projective(np.array(entries).reshape(3, 3)))

    @classmethod
    def _unchecked(cls, projective: Projective) -> Homography:
        homography = cls.__new__(cls)
        homography._map = projective
        return homography

    @property
    def matrix(self) -> np.ndarray:
        """A copy of the 3 x 3 matrix."""
        return self._map.matrix.copy()

    def inverse(self) -> Homography:
        """The homography that undoes this one."""
        return self._unchecked(self._map.inverse())

    def __matmul__(self, first: Homography) -> Homography:
        if not isinstance(first, Homography):
            return NotImplemented
        return self._unchecked(Projective(self._map.matrix @ first._map.matrix))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Homography) and np.array_equal(self._map.matrix, other._map.matrix)

    def __hash__(self) -> int:
        return hash(tuple(self._map.matrix.flat))

    def __repr__(self) -> str:
        return f"Homography({self._map.matrix.tolist()})"

    def _chain(self, size: Size) -> Chain:
        return Chain(_centred(*size), (self._map,))


@functools.lru_cache(maxsize=64)
def _centred(height: int, width: int) -> tuple[Affine, Affine]:
    """The maps from pixels to the matrix's units and back."""
    to_pixels = Affine(max(height, width) / 2, 0, centre((height, width)))
    return to_pixels.inverse(), to_pixels
