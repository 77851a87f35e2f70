"""What part of its source a warp reads, and how sparsely."""

import math
from typing import NamedTuple

import numpy as np

from ._low_pass import Span
from ._plane import Chain, Projective, Size, shows_horizon


class Reach(NamedTuple):
    spans: tuple[Span, Span]  # the least and the greatest x, and y
    steps: tuple[float, float]  # the greatest distance between neighbouring reads, in x and in y
    unevenness: float  # the greatest step over the least
    uneven_axis: int  # the output's axis along which the steps differ most


class _Quarter(NamedTuple):
    step: float
    step_x: float
    step_y: float
    on_picture: bool


def reach(to_source: Chain, size: Size, picture: Size | None) -> Reach:
    """Measured on the output's four quarters. Those wholly beyond `picture` hold no detail, so they do not count."""
    height, width = max(size[0] - 1, 1) / 2, max(size[1] - 1, 1) / 2
    mesh = [to_source.at(complex(x * width, y * height)) for y in range(3) for x in range(3)]
    if to_source.bends and (matrix := to_source.matrix()) is not None:
        return _projective_reach(matrix, mesh, picture, shows_horizon(to_source, size))
    inside = [picture is None or (0 <= z.real <= picture[1] and 0 <= z.imag <= picture[0]) for z in mesh]
    quarters = []
    for a, b, c, d in ((0, 1, 3, 4), (1, 2, 4, 5), (3, 4, 6, 7), (4, 5, 7, 8)):
        falling, rising = (mesh[d] - mesh[a]) / 2, (mesh[b] - mesh[c]) / 2
        across, down = (falling + rising) / width, (falling - rising) / height
        step_x, step_y = math.hypot(across.real, down.real), math.hypot(across.imag, down.imag)
        on_picture = inside[a] or inside[b] or inside[c] or inside[d]
        quarters.append(_Quarter(max(step_x, step_y, 1), step_x, step_y, on_picture))
    counted = [quarter for quarter in quarters if quarter.on_picture] or quarters
    sizes, steps_x, steps_y, _ = zip(*counted, strict=True)
    top_left, top_right, bottom_left, bottom_right = (quarter.step for quarter in quarters)
    falling_change, rising_change = bottom_right - top_left, top_right - bottom_left
    # A parabola leaves its chords by an eighth of its second difference. Twice that covers arcs.
    sides = (0, 1, 2), (6, 7, 8), (0, 3, 6), (2, 5, 8)
    bulge = max([abs(mesh[start] - 2 * mesh[middle] + mesh[end]) for start, middle, end in sides]) / 4
    xs, ys = [z.real for z in mesh], [z.imag for z in mesh]
    return Reach(
        ((min(xs) - bulge, max(xs) + bulge), (min(ys) - bulge, max(ys) + bulge)),
        (max(steps_x), max(steps_y)),
        max(sizes) / min(sizes),
        int(falling_change * rising_change > 0),
    )


def _projective_reach(to_source: np.ndarray, mesh: list[complex], picture: Size | None, endless: bool) -> Reach:
    """Steps grow without bound towards a horizon, so each is measured at the nearest place on the picture."""
    (a, b, _), (d, e, _), (g, h, _) = to_source.tolist()
    depth_x, depth_y, depth = Projective(to_source).inverse().matrix[2].tolist()
    xs, ys = [z.real for z in mesh], [z.imag for z in mesh]
    steps_x, steps_y = [], []
    for x, y in zip(xs, ys, strict=True):
        if picture is not None:
            x, y = min(max(x, 0), picture[1]), min(max(y, 0), picture[0])
        distance = max(depth_x * x + depth_y * y + depth, 0)
        steps_x.append(distance * math.hypot(a - x * g, b - x * h))
        steps_y.append(distance * math.hypot(d - y * g, e - y * h))
    sizes = [max(*steps, 1) for steps in zip(steps_x, steps_y, strict=True)]
    spans = (min(xs), max(xs)), (min(ys), max(ys))
    if endless and picture is not None:
        spans = (0, picture[1]), (0, picture[0])
    # As for a Möbius map, the figures are those of the quarters' centres, which lie halfway to the corners.
    step_x, step_y = (0.75 * max(steps) + 0.25 * min(steps) for steps in (steps_x, steps_y))
    across, down = abs(sum(sizes[2::3]) - sum(sizes[::3])), abs(sum(sizes[6:]) - sum(sizes[:3]))
    return Reach(spans, (step_x, step_y), math.sqrt(max(sizes) / min(sizes)), int(across > down))
