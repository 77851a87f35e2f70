"""What part of its source a warp reads, and how sparsely."""

import math
from typing import NamedTuple

import numpy as np

from ._low_pass import Span
from ._plane import Chain, Size

_CELLS = 3  # along each axis. So few points are quicker as Python numbers than as an array.


class Reach(NamedTuple):
    spans: tuple[Span, Span]  # the least and the greatest x, and y
    steps: tuple[float, float]  # the greatest distance between neighbouring reads, in x and in y
    unevenness: float  # the greatest step over the least
    uneven_axis: int  # the output's axis along which the steps differ most


def reach(to_source: Chain, size: Size, picture: Size | None) -> Reach:
    """Measured on a coarse mesh. Cells centred beyond `picture` hold little detail, so their steps do not count."""
    cells = _CELLS if to_source.bends else 1
    cell_height, cell_width = max(size[0] - 1, 1) / cells, max(size[1] - 1, 1) / cells
    ticks = range(cells + 1)
    mesh = to_source(np.array([complex(x * cell_width, y * cell_height) for y in ticks for x in ticks])).tolist()
    found = []
    for row in range(cells):
        for column in range(cells):
            first = row * (cells + 1) + column
            a, b, c, d = mesh[first], mesh[first + 1], mesh[first + cells + 1], mesh[first + cells + 2]
            across, down = (b - a + d - c) / (2 * cell_width), (c - a + d - b) / (2 * cell_height)
            step_x, step_y = math.hypot(across.real, down.real), math.hypot(across.imag, down.imag)
            beyond = picture is not None and _beyond((a + b + c + d) / 4, picture)
            found.append((beyond, max(step_x, step_y, 1), step_x, step_y, row, column))
    counted = [cell for cell in found if not cell[0]] or [min(found)]
    _, greatest, _, _, *sparse_place = max(counted)
    _, least, _, _, *dense_place = min(counted)
    # An arc can bulge past the mesh, though by less than an eighth of a cell.
    bulge = greatest * max(cell_height, cell_width) / 8 if to_source.bends else 0
    xs, ys = [point.real for point in mesh], [point.imag for point in mesh]
    return Reach(
        ((min(xs) - bulge, max(xs) + bulge), (min(ys) - bulge, max(ys) + bulge)),
        (max([cell[2] for cell in counted]), max([cell[3] for cell in counted])),
        greatest / least,
        int(abs(sparse_place[1] - dense_place[1]) > abs(sparse_place[0] - dense_place[0])),
    )


def _beyond(point: complex, size: Size) -> bool:
    return not (0 <= point.real <= size[1] and 0 <= point.imag <= size[0])
