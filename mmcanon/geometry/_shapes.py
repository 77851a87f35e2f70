"""Boxes (x1, y1, x2, y2) and polygons under maps that bend their edges.

A ring is a polygon's closed outline, as a 1-D array of points x + iy.
"""

import numpy as np

from ._plane import HORIZON, Chain, Size

_SEGMENTS = 64  # for each side; the chords stay within 0.05 px of the arcs on a 1000 px box
_TOLERANCE = 0.05  # how far, in pixels, a straight edge may stray from the arc that it stands for
_HALVINGS = 12


def frame_box(size: Size) -> np.ndarray:
    """The outer edges of a frame's pixels."""
    return np.array([-0.5, -0.5, size[1] - 0.5, size[0] - 0.5])


def outlines(boxes: np.ndarray, segments: int = _SEGMENTS) -> np.ndarray:
    """(n, 4 * segments + 1) points that run once around each box."""
    rise = np.arange(segments) / segments
    across = np.concatenate([rise, np.ones(segments), 1 - rise, np.zeros(segments + 1)])
    down = np.concatenate([np.zeros(segments), rise, np.ones(segments), 1 - rise, [0]])
    x1, y1, x2, y2 = boxes.T[..., None]
    return x1 + (x2 - x1) * across + 1j * (y1 + (y2 - y1) * down)


def bounds(points: np.ndarray) -> np.ndarray:
    """The box around each row of points, leaving out NaN. A row with nothing else gives NaN."""
    extremes = [extreme.reduce(part, axis=-1) for extreme in (np.fmin, np.fmax) for part in (points.real, points.imag)]
    return np.stack(extremes, axis=-1)


def visible_bounds(boxes: np.ndarray, forward: Chain, size: Size) -> np.ndarray:
    """The box around the part of each moved box that lies in a frame of `size`, or NaN where none does.

    Clipping the whole shape's box would be loose. The part's extremes lie on the clipped outline or at corners
    of the frame.
    """
    frame = frame_box(size)
    backward = forward.inverse()
    on_outline = _clip_polylines(forward(outlines(boxes)), frame)
    # Where an outline passes the pole, a chord joins two far ends straight across the frame.
    slack = 1 + (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True) / _SEGMENTS
    on_outline[~_within(backward(on_outline), boxes + slack * [-1, -1, 1, 1])] = complex(np.nan, np.nan)
    corners = outlines(frame[None], segments=1)
    covered = np.where(_within(backward(corners), boxes), corners, complex(np.nan, np.nan))
    return bounds(np.concatenate([on_outline, covered], axis=1)).clip(frame[[0, 1, 0, 1]], frame[[2, 3, 2, 3]])


def mask_bounds(masks: np.ndarray) -> np.ndarray:
    """The outer edges of the set pixels of each of (n, h, w) masks, or NaN where there are none."""
    columns, rows = (np.logical_or.reduce(masks, axis=axis) for axis in (1, 2))
    starts = [used.argmax(axis=1) for used in (columns, rows)]
    stops = [used.shape[1] - used[:, ::-1].argmax(axis=1) for used in (columns, rows)]
    return np.where(rows.any(axis=1, keepdims=True), np.stack(starts + stops, axis=1) - 0.5, np.nan)


def _within(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    x1, y1, x2, y2 = boxes.T[..., None]
    return (points.real >= x1) & (points.real <= x2) & (points.imag >= y1) & (points.imag <= y2)


def _clip_polylines(lines: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Both ends of each segment's part inside the box (Liang and Barsky's method), or NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        start, step = lines[:, :-1], np.diff(lines, axis=1)
        enter, leave = np.zeros(start.shape), np.ones(start.shape)
        for origin, speed, low, high in ((start.real, step.real, *box[::2]), (start.imag, step.imag, *box[1::2])):
            at_low, at_high = (low - origin) / speed, (high - origin) / speed
            enter, leave = np.fmax(enter, np.minimum(at_low, at_high)), np.fmin(leave, np.maximum(at_low, at_high))
        ends = [np.where(enter <= leave, start + time * step, complex(np.nan, np.nan)) for time in (enter, leave)]
    return np.concatenate(ends, axis=1)


def visible_ring(ring: np.ndarray, source_size: Size, forward: Chain, size: Size) -> np.ndarray:
    """The part of a ring that lies on the picture before the move and after it. It is empty if there is none."""
    ring = _clip_to_frame(ring, source_size)
    if forward.bends and (matrix := forward.matrix()) is not None:
        ring = _clip(ring, matrix[2, 0] * ring.real + matrix[2, 1] * ring.imag + matrix[2, 2] - HORIZON)
    moved = _clip_to_frame(_follow_arcs(ring, forward), size)
    pole = forward.pole()
    if pole is not None and len(ring) and abs(np.angle((np.roll(ring, 1) - pole) / (ring - pole)).sum()) > np.pi:
        # A ring around the pole turns inside out: it becomes a hole in the frame.
        frame = outlines(frame_box(size)[None], segments=1)[0]
        moved = np.concatenate([frame if _area(moved) < 0 else frame[::-1], moved, moved[:1]])
    return moved if has_area(moved) else moved[:0]


def has_area(ring: np.ndarray) -> bool:
    return abs(_area(ring)) > 1e-6


def _area(ring: np.ndarray) -> float:
    return float((ring.conj() * np.roll(ring, -1)).imag.sum()) / 2


def _follow_arcs(ring: np.ndarray, forward: Chain) -> np.ndarray:
    """Move a ring, halving each edge until its middle stays on the line between its ends."""
    moved = forward(ring)
    for _ in range(_HALVINGS if forward.matrix() is None else 0):
        middles = (ring + np.roll(ring, -1)) / 2
        moved_middles, chords = forward(middles), np.roll(moved, -1) - moved
        bent = np.flatnonzero(np.abs(((moved_middles - moved) * chords.conj()).imag) > _TOLERANCE * np.abs(chords))
        if len(bent) == 0:
            break
        ring, moved = np.insert(ring, bent + 1, middles[bent]), np.insert(moved, bent + 1, moved_middles[bent])
    return moved[np.isfinite(moved)]


def _clip_to_frame(ring: np.ndarray, size: Size) -> np.ndarray:
    left, top, right, bottom = frame_box(size)
    for axis, limit, side in ((np.real, left, 1), (np.imag, top, 1), (np.real, right, -1), (np.imag, bottom, -1)):
        ring = _clip(ring, side * (axis(ring) - limit))
    return ring


def _clip(ring: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """The part where a linear function, given at the corners, is not negative (Sutherland and Hodgman's method)."""
    inside = depth >= 0
    if inside.all():
        return ring
    crosses = inside != np.roll(inside, -1)
    share = np.divide(depth, depth - np.roll(depth, -1), out=np.zeros(len(ring)), where=crosses)
    crossings = ring + share * (np.roll(ring, -1) - ring)
    return np.stack([ring, crossings], axis=1)[np.stack([inside, crosses], axis=1)]
