"""A drawn video of beetles that walk about, seen from above, with the boxes that a tracker would give."""

from fractions import Fraction
from pathlib import Path

import numpy as np

from mmcanon.files import video_writer, write_csv, write_text

from ._canvas import Canvas

_SIZE = (270, 480)
_MARGIN = 40
_SAND = ((222, 206, 170), (196, 178, 140))
_SHELLS = ((170, 50, 35), (40, 110, 70), (60, 70, 150), (150, 95, 30))
_DARK = (35, 28, 25)


def write_beetles(folder: Path, random: np.random.Generator, frames: int = 250) -> None:
    """`video.mp4`, `tracks.txt` in MOT's format, and the true headings in `angles.csv`."""
    count, middle = len(_SHELLS), complex(*_SIZE[::-1]) / 2
    # Places and directions are complex: x + iy, with y pointing down.
    places = middle + np.linspace(-160, 160, count) + 1j * random.uniform(-60, 60, count)
    directions, swerves = np.exp(1j * random.uniform(0, 2 * np.pi, count)), np.zeros(count)
    lengths, boxes, angles = random.uniform(24, 30, count), [], []
    with video_writer(folder / "video.mp4", _SIZE, Fraction(25)) as write:
        for frame in range(frames):
            swerves = 0.9 * swerves + random.normal(0, 0.02, count)
            away = np.angle(_push(places) / directions) * np.abs(_push(places)).clip(max=1)
            directions = directions * np.exp(1j * (swerves + (0.15 * away).clip(-0.14, 0.14)))
            places = places + 2 * directions
            canvas = Canvas(*_SIZE, *_SAND)
            for track, (place, direction, length) in enumerate(zip(places, directions, lengths, strict=True), start=1):
                outline = _draw_beetle(canvas, place, direction * length, np.sin(frame + track), _SHELLS[track - 1])
                corner, sides = outline.min(axis=0) + 0.5, np.ptp(outline, axis=0)
                boxes.append(
                    f"{frame + 1},{track},{','.join(f'{value:.1f}' for value in (*corner, *sides))},1,-1,-1,-1\n"
                )
                angles.append((frame + 1, track, round(float(np.angle(-1j / direction, deg=True)), 1)))
            write(frame, np.asarray(canvas.photograph(random, exposure=1)))
    write_text(folder / "tracks.txt", "".join(boxes))
    write_csv(folder / "angles.csv", ("frame", "track", "angle"), angles)


def _push(places: np.ndarray) -> np.ndarray:
    """Away from the edges and from each other."""
    inside = places.real.clip(2 * _MARGIN, _SIZE[1] - 2 * _MARGIN) + 1j * places.imag.clip(
        2 * _MARGIN, _SIZE[0] - 2 * _MARGIN
    )
    gaps = places[:, None] - places
    return (inside - places) / 15 + (gaps / _MARGIN * np.exp(1 - np.abs(gaps / _MARGIN) ** 2 / 2)).sum(axis=1)


def _draw_beetle(canvas: Canvas, place: complex, ahead: complex, stride: float, shell: tuple[int, ...]) -> np.ndarray:
    """`ahead` leads from its middle to its jaws. Returns the (n, 2) points of its body's outline."""

    def placed(points: np.ndarray | list[complex]) -> np.ndarray:
        moved = place + ahead * np.array(points)
        return np.column_stack([moved.real, moved.imag])

    def oval(along: float, length: float, breadth: float) -> np.ndarray:
        around = np.linspace(0, 2 * np.pi, 24)
        return placed(along + length * np.cos(around) + 1j * breadth * np.sin(around))

    for side in (1j, -1j):
        for number, (hip, reach) in enumerate(((0.35, 0.25), (0.05, -0.1), (-0.2, -0.45))):
            foot = hip + reach + 0.1 * stride * side.imag * (-1) ** number
            canvas.line(placed([hip, (hip + foot) / 2 + 0.55 * side, foot + 0.72 * side]), 1.5, _DARK)
        canvas.line(placed([0.7, 0.95 + 0.15 * side, 1.1 + 0.4 * side]), 1, _DARK)
    parts = oval(0.7, 0.18, 0.16), oval(0.36, 0.22, 0.3), oval(-0.3, 0.6, 0.42)
    for part, colour in zip(parts, (_DARK, _DARK, shell), strict=True):
        canvas.polygon(part, colour)
    canvas.line(placed([0.3, -0.9]), 1, _DARK)
    return np.concatenate(parts)
