"""Polygons under maps that bend their edges. A ring is a closed outline, as a 1-D array of points x + iy."""

import numpy as np

from ._boxes import frame_box, outlines
from ._plane import HORIZON, Chain, Size

_TOLERANCE = 0.05  # how far, in pixels, a straight edge may stray from the arc that it stands for
_HALVINGS = 12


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
