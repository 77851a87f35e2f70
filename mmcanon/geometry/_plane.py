"""Maps of the plane, on points written x + iy. Plain Python numbers keep a chain cheap to build for every sample."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Size = tuple[int, int]


class Affine(NamedTuple):
    """z -> direct * z + mirror * conj(z) + shift, which covers every affine map."""

    direct: complex
    mirror: complex
    shift: complex

    @classmethod
    def from_axes(cls, x_axis: complex, y_axis: complex, shift: complex = 0) -> Affine:
        """The map that takes the unit steps along x and y to these, and the origin to `shift`."""
        return cls((x_axis - 1j * y_axis) / 2, (x_axis + 1j * y_axis) / 2, shift)

    @property
    def axes(self) -> tuple[complex, complex]:
        return self.direct + self.mirror, 1j * (self.direct - self.mirror)

    @property
    def determinant(self) -> float:
        return abs(self.direct) ** 2 - abs(self.mirror) ** 2

    def __call__(self, z: Any) -> Any:
        return self.direct * z + self.mirror * z.conjugate() + self.shift

    def __matmul__(self, first: Affine) -> Affine:
        direct = self.direct * first.direct + self.mirror * first.mirror.conjugate()
        mirror = self.direct * first.mirror + self.mirror * first.direct.conjugate()
        return Affine(direct, mirror, self(first.shift))

    def inverse(self) -> Affine:
        determinant = self.determinant
        linear = Affine(self.direct.conjugate() / determinant, -self.mirror / determinant, 0)
        return Affine(linear.direct, linear.mirror, -linear(self.shift))


class Bend(NamedTuple):
    """z -> (a z + b) / (c z + d), with c other than 0."""

    a: complex
    b: complex
    c: complex
    d: complex

    def __call__(self, z: Any) -> Any:
        return np.divide(self.a * z + self.b, self.c * z + self.d)

    def inverse(self) -> Bend:
        return Bend(self.d, -self.b, -self.c, self.a)


class Chain(NamedTuple):
    """affines[0], then bends[0], then affines[1], and so on: there is one more affine map than bends."""

    affines: tuple[Affine, ...]
    bends: tuple[Bend, ...] = ()

    def __call__(self, z: Any) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):  # the pole goes to infinity
            z = self.affines[0](z)
            for bend, affine in zip(self.bends, self.affines[1:], strict=True):
                z = affine(bend(z))
        return z

    def at(self, z: complex) -> complex:
        """For a single point other than the pole, this is many times quicker than an array."""
        for index, (a, b, c, d) in enumerate(self.bends):
            z = self.affines[index](z)
            z = (a * z + b) / (c * z + d)
        return self.affines[-1](z)

    def __matmul__(self, first: Chain) -> Chain:
        joint = self.affines[0] @ first.affines[-1]
        return Chain((*first.affines[:-1], joint, *self.affines[1:]), first.bends + self.bends)

    def inverse(self) -> Chain:
        return Chain(
            tuple([affine.inverse() for affine in reversed(self.affines)]),
            tuple([bend.inverse() for bend in reversed(self.bends)]),
        )

    @property
    def mirrors(self) -> bool:
        """Whether it swaps left and right hands. A bend never does."""
        return sum(affine.determinant < 0 for affine in self.affines) % 2 == 1

    def pole(self) -> complex | None:
        """The point that goes to infinity."""
        if not self.bends:
            return None
        last = self.bends[-1]
        if len(self.bends) == 1:
            return self.affines[0].inverse()(-last.d / last.c)
        return complex(Chain(self.affines[:-1], self.bends[:-1]).inverse()(-last.d / last.c))


def centre(size: Size) -> complex:
    return complex(size[1] - 1, size[0] - 1) / 2


def pixel_centres(size: Size) -> np.ndarray:
    return np.arange(size[1]) + 1j * np.arange(size[0])[:, None]


def as_complex(xy: ArrayLike) -> np.ndarray:
    """(..., 2) numbers as (...) points."""
    return np.ascontiguousarray(xy, dtype=np.float64).view(np.complex128)[..., 0]


def as_pairs(z: np.ndarray) -> np.ndarray:
    """(...) points as (..., 2) numbers."""
    return np.ascontiguousarray(z, dtype=np.complex128)[..., None].view(np.float64)


def in_frame(z: Any, size: Size) -> Any:
    """Whether each point lies on a pixel."""
    return (z.real >= -0.5) & (z.real < size[1] - 0.5) & (z.imag >= -0.5) & (z.imag < size[0] - 0.5)
