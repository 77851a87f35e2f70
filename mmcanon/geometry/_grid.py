"""Where a chain takes every pixel, computed quickly enough to do anew for each sample."""

import functools
from collections.abc import Iterator

import numpy as np

from ._plane import HORIZON, Affine, Bend, Chain, Size

Strip = tuple[slice, slice]  # rows and columns

_STRIP_PIXELS = 2**16  # a strip stays near the processor, and is too small for BLAS to start threads on
_STRIP_WIDTH = 64


def strips(size: Size, narrowest: int = _STRIP_WIDTH) -> list[Strip]:
    """Narrow, upright pieces of a frame. Each of their rows reads beside the last, which is then still in the cache."""
    height, width = size
    columns = max(_STRIP_PIXELS // height // narrowest, 1) * narrowest
    rows = _STRIP_PIXELS // min(narrowest, width)
    return [
        (slice(top, min(top + rows, height)), slice(left, min(left + columns, width)))
        for left in range(0, width, columns)
        for top in range(0, height, rows)
    ]


def grid_strips(chain: Chain, size: Size) -> Iterator[tuple[Strip, np.ndarray]]:
    """Yield each strip, with the float32 x and y of its pixels as (2, rows, columns)."""
    height, width = size
    if (matrix := chain.matrix()) is not None:
        factors = np.zeros((3, 3, 3), np.float32)
        factors[:, 0, 1], factors[:, 1, 0], factors[:, 0, 0] = matrix.T
    elif len(chain.bends) == 1 and isinstance(chain.bends[0], Bend):
        factors = _quadratics(chain.affines[0], chain.bends[0], chain.affines[1])
    else:
        for rows, columns in strips(size):
            moved = chain.at(np.arange(width)[columns] + 1j * np.arange(height)[rows, None])
            yield (rows, columns), np.stack([moved.real, moved.imag], dtype=np.float32)
        return
    # With one bend, x and y are ratios of quadratics: a thin matrix product and a division, with no complex arrays.
    by_column, by_row = factors @ _powers(width).T, _powers(height)
    for rows, columns in strips(size):
        planes = by_row[rows] @ by_column[..., columns]
        grid, denominator = planes[:2], planes[2]
        if matrix is not None:
            np.maximum(denominator, HORIZON, out=denominator)
        grid /= denominator
        yield (rows, columns), grid


@functools.lru_cache(maxsize=64)
def _powers(length: int) -> np.ndarray:
    return np.vander(np.arange(length), 3, increasing=True).astype(np.float32)


def _quadratics(inner: Affine, bend: Bend, outer: Affine) -> np.ndarray:
    """[k, i, j] is the factor of y^i x^j in the numerator of x (k = 0), that of y, and their denominator."""
    a, b, c, d = bend
    along_x, along_y = inner.axes
    top = a * inner.shift + b, a * along_x, a * along_y
    bottom = c * inner.shift + d, c * along_x, c * along_y
    below = [term.real for term in _times_conjugate(bottom, bottom)]
    direct, mirror, shift = outer
    above = [
        direct * term + mirror * term.conjugate() + shift * weight
        for term, weight in zip(_times_conjugate(top, bottom), below, strict=True)
    ]
    factors = [term.real for term in above] + [term.imag for term in above] + below
    return np.array(factors, np.float32).reshape(3, 3, 3)


def _times_conjugate(left: tuple[complex, ...], right: tuple[complex, ...]) -> tuple[complex, ...]:
    """Multiply two linear forms in (1, x, y), the second conjugated. The factor of y^i x^j comes at 3 i + j."""
    l1, lx, ly = left
    r1, rx, ry = right[0].conjugate(), right[1].conjugate(), right[2].conjugate()
    return l1 * r1, l1 * rx + lx * r1, lx * rx, l1 * ry + ly * r1, lx * ry + ly * rx, 0, ly * ry, 0, 0
