"""Maps of the plane, on points written x + iy, and the frames that they act on.

Plain Python numbers keep a chain cheap to build for every sample.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike

Size = tuple[int, int]

HORIZON = 1e-3  # pixels with a smaller denominator read as if they had this one: very far out, on the right side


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

    @property
    def matrix(self) -> np.ndarray:
        (x, y), shift = self.axes, self.shift
        return np.array((x.real, y.real, shift.real, x.imag, y.imag, shift.imag, 0, 0, 1.0)).reshape(3, 3)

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


class MobiusMap(NamedTuple):
    """z -> (a z + b) / (c z + d), with c other than 0."""

    a: complex
    b: complex
    c: complex
    d: complex

    def __call__(self, z: Any) -> Any:
        return np.divide(*self.fraction(z))

    def fraction(self, z: Any) -> tuple[Any, Any]:
        return self.a * z + self.b, self.c * z + self.d

    def inverse(self) -> MobiusMap:
        return MobiusMap(self.d, -self.b, -self.c, self.a)


class Projective(NamedTuple):
    """(x, y, 1) -> matrix @ (x, y, 1), divided by its last entry. That entry is positive in front of the camera."""

    matrix: np.ndarray

    def __call__(self, z: Any) -> Any:
        above, below = self.fraction(z)
        return above / np.where(below > 0, below, np.nan)

    def fraction(self, z: Any) -> tuple[Any, Any]:
        (a, b, c), (d, e, f), (g, h, i) = self.matrix.tolist()
        x, y = z.real, z.imag
        return complex(a, d) * x + complex(b, e) * y + complex(c, f), g * x + h * y + i

    @property
    def determinant(self) -> float:
        return float(np.linalg.det(self.matrix))

    def inverse(self) -> Projective:
        return Projective(cv2.invert(self.matrix)[1])  # several times quicker than NumPy's on so small a matrix


class Chain(NamedTuple):
    """affines[0], then bends[0], then affines[1], and so on: there is one more affine map than bends."""

    affines: tuple[Affine, ...]
    bends: tuple[MobiusMap | Projective, ...] = ()

    def __call__(self, z: Any) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):  # the pole goes to infinity
            z = self.affines[0](z)
            for bend, affine in zip(self.bends, self.affines[1:], strict=True):
                z = affine(bend(z))
        return z

    def at(self, z: Any) -> Any:
        """Where pixels other than the pole read. Beyond a horizon that is far away, and not NaN."""
        for affine, bend in zip(self.affines, self.bends, strict=False):
            above, below = bend.fraction(affine(z))
            if isinstance(bend, Projective):
                below = max(below, HORIZON) if isinstance(below, float) else np.maximum(below, HORIZON)
            z = above / below
        return self.affines[-1](z)

    def __matmul__(self, first: Chain) -> Chain:
        joint = self.affines[0] @ first.affines[-1]
        if self.bends and first.bends:
            late, early = self.bends[0], first.bends[-1]
            if isinstance(late, Projective) and isinstance(early, Projective):
                bends = *first.bends[:-1], Projective(late.matrix @ joint.matrix @ early.matrix), *self.bends[1:]
                return Chain(first.affines[:-1] + self.affines[1:], bends)
        return Chain((*first.affines[:-1], joint, *self.affines[1:]), first.bends + self.bends)

    def inverse(self) -> Chain:
        return Chain(
            tuple([affine.inverse() for affine in reversed(self.affines)]),
            tuple([bend.inverse() for bend in reversed(self.bends)]),
        )

    @property
    def mirrors(self) -> bool:
        """Whether it swaps left and right hands. A Möbius map never does."""
        return (
            sum(step.determinant < 0 for step in self.affines + self.bends if not isinstance(step, MobiusMap)) % 2 == 1
        )

    def matrix(self) -> np.ndarray | None:
        """3 x 3, unless the chain bends straight lines."""
        if not self.bends:
            return self.affines[0].matrix
        if len(self.bends) > 1 or isinstance(self.bends[0], MobiusMap):
            return None
        return self.affines[1].matrix.dot(self.bends[0].matrix).dot(self.affines[0].matrix)

    def pole(self) -> complex | None:
        """The point that the last Möbius map takes to infinity."""
        for index, bend in reversed(list(enumerate(self.bends))):
            if isinstance(bend, MobiusMap):
                if index == 0:
                    return self.affines[0].inverse()(-bend.d / bend.c)
                return complex(Chain(self.affines[: index + 1], self.bends[:index]).inverse()(-bend.d / bend.c))
        return None


def shows_horizon(to_source: Chain, size: Size) -> bool:
    """Whether a corner of the frame looks past the end of the picture's plane."""
    if Projective not in map(type, to_source.bends):
        return False
    right, bottom = size[1] - 1, 1j * (size[0] - 1)
    corners = [0j, right + 0j, bottom, right + bottom]
    for affine, bend in zip(to_source.affines, to_source.bends, strict=False):
        fractions = [bend.fraction(affine(corner)) for corner in corners]
        if isinstance(bend, Projective) and min([below for _, below in fractions]) < HORIZON:
            return True
        corners = [above / below for above, below in fractions]
    return False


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


def disc(size: Size) -> np.ndarray:
    """The part of a frame that a turn about its centre keeps.

    Args:
        size: The frame's (height, width).

    Returns:
        (h, w) float32 weights: 1 inside the largest centred circle, falling to 0 over the last pixel of its radius.
    """
    y, x = (np.arange(length, dtype=np.float32) - (length - 1) / 2 for length in size)
    return np.clip(min(size) / 2 - np.hypot(y[:, None], x), 0, 1)


def as_array(values: ArrayLike, dtype: DTypeLike | None = None) -> np.ndarray:
    """`numpy.asarray`, also for a tensor that is on another device, needs gradients or is in bfloat16."""
    if isinstance(values, torch.Tensor):
        values = (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    return np.asarray(values, dtype)
