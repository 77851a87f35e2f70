"""Möbius perspective distortion as a value."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mmcanon.errors import InputError

from ._labels import Labels
from ._plane import Affine, Bend, Chain, Size, centre
from ._read import Fill
from ._warp import Warp, size_of

_SIDES = {"left": complex(-1), "right": complex(1), "top": complex(0, 1), "bottom": complex(0, -1)}
_CORNERS = {f"{x}-{y}": (_SIDES[x] + _SIDES[y]) / math.sqrt(2) for x in ("left", "right") for y in ("top", "bottom")}
DIRECTIONS = _SIDES | _CORNERS


@dataclass(frozen=True, kw_only=True)
class Mobius:
    """The output pixel at z shows the input at (a z + b) / (c z + d).

    z = x + iy runs from -1 to 1 between the outermost pixel centres of each axis, with y down. The formula says where
    pixels are read, so labels move by its inverse.

    >>> Mobius.view("right", 0.25).warp_points([[4, 4], [6, 4]], (9, 9)).round(2).tolist()
    [[4.0, 4.0], [6.29, 4.0]]
    """

    VIEWS: ClassVar[tuple[str, ...]] = tuple(_SIDES)
    DIAGONAL_VIEWS: ClassVar[tuple[str, ...]] = tuple(_CORNERS)

    a: complex = 1
    b: complex = 0
    c: complex = 0
    d: complex = 1

    def __post_init__(self) -> None:
        for name in "abcd":
            value = complex(getattr(self, name))
            if not cmath.isfinite(value):
                raise InputError(f"The coefficient {name} must be finite, not {getattr(self, name)}")
            object.__setattr__(self, name, value)
        if cmath.isclose(self.a * self.d, self.b * self.c, rel_tol=1e-12):
            raise InputError(f"{self} is singular: with a d = b c, every pixel reads the same point")

    @classmethod
    def view(cls, name: str, magnitude: float, d: complex = 1) -> Mobius:
        """The view that enlarges the named side or corner, with |c| = `magnitude`."""
        if name not in DIRECTIONS:
            raise InputError(f"The view must be one of {', '.join(DIRECTIONS)}, not {name!r}")
        if magnitude < 0:
            raise InputError(f"The magnitude cannot be negative ({magnitude}); the view gives the direction")
        view = cls(c=magnitude * DIRECTIONS[name], d=d)
        unit_pole = d / DIRECTIONS[name]
        limit = max(abs(unit_pole.real), abs(unit_pole.imag))
        if magnitude >= limit:
            raise InputError(
                f"A magnitude of {magnitude:g} puts the pole in the frame: "
                f"keep it below {limit:.3g} for the {name} view with d = {d:g}"
            )
        return view

    def inverse(self) -> Mobius:
        determinant = self.a * self.d - self.b * self.c
        return Mobius(a=self.d / determinant, b=-self.b / determinant, c=-self.c / determinant, d=self.a / determinant)

    def __matmul__(self, first: Mobius) -> Mobius:
        # Sampling maps run backwards, so the matrices multiply in the other order.
        return Mobius(
            a=first.a * self.a + first.b * self.c,
            b=first.a * self.b + first.b * self.d,
            c=first.c * self.a + first.d * self.c,
            d=first.c * self.b + first.d * self.d,
        )

    def as_warp(self, size: Size) -> Warp:
        """This map on an image of `size`, ready to chain with crops, flips and resizes."""
        if len(size) != 2:
            raise InputError(f"A size is (height, width), not {tuple(size)}")
        to_unit, to_pixels = _unit_square(*size)
        if self.c == 0:
            return Warp(size, size, Chain((to_pixels @ Affine(self.d / self.a, 0, -self.b / self.a) @ to_unit,)))
        return Warp(size, size, Chain((to_unit, to_pixels), (Bend(self.d, -self.b, -self.c, self.a),)))

    def source_coords(self, size: Size) -> np.ndarray:
        """(h, w, 2): the (x, y) that each output pixel reads."""
        return self.as_warp(size).source_coords()

    def warp_image(self, image: np.ndarray, padding_mode: str = "constant", fill: Fill = 0) -> np.ndarray:
        """`Warp.warp_image`, read bilinearly with no filter as in the paper. `'edge'` padding gives MPD-IB."""
        return self.as_warp(size_of(image)).warp_image(image, padding_mode, fill, antialias=False)

    def warp_mask(self, mask: np.ndarray, padding_mode: str = "constant", fill: Fill = 0) -> np.ndarray:
        """`Warp.warp_mask` in the mask's own frame."""
        return self.as_warp(size_of(mask)).warp_mask(mask, padding_mode, fill)

    def warp_points(self, xy: ArrayLike, size: Size) -> np.ndarray:
        """`Warp.warp_points` on an image of `size`."""
        return self.as_warp(size).warp_points(xy)

    def warp_boxes(self, boxes: ArrayLike, size: Size) -> np.ndarray:
        """`Warp.warp_boxes` on an image of `size`."""
        return self.as_warp(size).warp_boxes(boxes)

    def warp_labels(
        self,
        size: Size,
        *,
        points: ArrayLike | None = None,
        boxes: ArrayLike | None = None,
        keypoints: ArrayLike | None = None,
        masks: ArrayLike | None = None,
        padding_mode: str = "constant",
        flip_indices: Sequence[int] | None = None,
    ) -> Labels:
        """`Warp.warp_labels` on an image of `size`."""
        return self.as_warp(size).warp_labels(
            points=points,
            boxes=boxes,
            keypoints=keypoints,
            masks=masks,
            padding_mode=padding_mode,
            flip_indices=flip_indices,
        )


@functools.lru_cache(maxsize=64)
def _unit_square(height: int, width: int) -> tuple[Affine, Affine]:
    """The maps from pixels to z and back."""
    if min(height, width) < 1:
        raise InputError(f"An image of size {(height, width)} has no pixels")
    # An axis of one pixel has no span between centres, so its outer edges stand in.
    to_pixels = Affine.from_axes(max(width - 1, 1) / 2, 1j * max(height - 1, 1) / 2, centre((height, width)))
    return to_pixels.inverse(), to_pixels
