"""Möbius perspective distortion as a value."""

from __future__ import annotations

import cmath
import functools
import math
from dataclasses import dataclass
from typing import ClassVar

from mmcanon.errors import InputError

from ._plane import Affine, Chain, MobiusMap, Size, centre
from ._warp import FrameMap

_SIDES = {"left": complex(-1), "right": complex(1), "top": complex(0, 1), "bottom": complex(0, -1)}
_CORNERS = {f"{x}-{y}": (_SIDES[x] + _SIDES[y]) / math.sqrt(2) for x in ("left", "right") for y in ("top", "bottom")}
DIRECTIONS = _SIDES | _CORNERS


@dataclass(frozen=True, kw_only=True)
class Mobius(FrameMap):
    """The Möbius distortion of Chhipa et al.: the output pixel at z shows the input at (a z + b) / (c z + d).

    z = x + iy runs from -1 to 1 between the outermost pixel centres of each axis, with y down. The formula says where
    pixels are read, so labels move by its inverse. The coefficients `a`, `b`, `c` and `d` are complex numbers.

    Attributes:
        VIEWS: The names of the four sides that `view` can enlarge.
        DIAGONAL_VIEWS: The names of the four corners.

    Examples:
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
        """The map that undoes this one."""
        determinant = self.a * self.d - self.b * self.c
        return Mobius(a=self.d / determinant, b=-self.b / determinant, c=-self.c / determinant, d=self.a / determinant)

    def __matmul__(self, first: Mobius) -> Mobius:
        if not isinstance(first, Mobius):
            return NotImplemented
        # Sampling maps run backwards, so the matrices multiply in the other order.
        return Mobius(
            a=first.a * self.a + first.b * self.c,
            b=first.a * self.b + first.b * self.d,
            c=first.c * self.a + first.d * self.c,
            d=first.c * self.b + first.d * self.d,
        )

    def _chain(self, size: Size) -> Chain:
        to_unit, to_pixels = _unit_square(*size)
        if self.c == 0:
            return Chain((to_pixels @ Affine(self.d / self.a, 0, -self.b / self.a) @ to_unit,))
        return Chain((to_unit, to_pixels), (MobiusMap(self.d, -self.b, -self.c, self.a),))


@functools.lru_cache(maxsize=64)
def _unit_square(height: int, width: int) -> tuple[Affine, Affine]:
    """The maps from pixels to z and back."""
    # An axis of one pixel has no span between centres, so its outer edges stand in.
    to_pixels = Affine.from_axes(max(width - 1, 1) / 2, 1j * max(height - 1, 1) / 2, centre((height, width)))
    return to_pixels.inverse(), to_pixels
