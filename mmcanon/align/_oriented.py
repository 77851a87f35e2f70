"""Oriented boxes from upright boxes and headings, as a data set for Ultralytics and MMRotate.

A subject of breadth b and length l that is turned by t has an upright box whose width w and height h obey
w^p = |b cos t|^p + |l sin t|^p and h^p = |b sin t|^p + |l cos t|^p, where p is 1 for a rectangle and 2 for an ellipse.
The sum of the two always gives the subject's size. Their difference gives its shape, but says nothing at 45 degrees.
"""

import itertools
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

import numpy as np
import yaml
from PIL import Image

from mmcanon.files import EarlierRun, image_size, write_csv, write_image
from mmcanon.geometry import Size

from ._boxes import Boxes

_POWERS = (2.0, 1.0, 1.5, 3.0)  # the usual one first
_OFFSETS = np.radians(sorted(range(-44, 46, 2), key=abs))
_SAMPLE = 500
_LEAST_BOXES = 30
_CLEARLY_BETTER = 0.8  # of the error with the usual power and no offset
_TRUST_IN_USUAL = 0.6  # the weight of the usual shape, where a box's own has 1 at best
_MOST_ELONGATED = 20


def oriented_corners(boxes: Boxes, degrees: np.ndarray) -> np.ndarray:
    """(n, 4, 2), clockwise from the corner that is the top left one once the subject is aligned."""
    corners = np.empty((len(boxes), 4, 2), np.float32)
    for category in np.unique(boxes.category):
        rows = np.flatnonzero(boxes.category == category)
        starts, ends = boxes.corners[rows, :2].astype(float), boxes.corners[rows, 2:]
        sides, angles = ends - starts, np.radians(np.asarray(degrees, float)[rows])
        power, offset = _power_and_offset(sides, angles)
        is_tracked = boxes.first_frame is not None
        tracks = boxes.number[rows].clip(min=-1) if is_tracked else np.zeros(len(rows), int)
        extents = _extents(sides, angles + offset, power, np.unique(tracks, return_inverse=True)[1])
        upright = (extents[:, :1] * [-1, 1, 1, -1] + 1j * extents[:, 1:] * [-1, -1, 1, 1]) / 2
        turned = upright * np.exp(-1j * (angles + offset))[:, None]
        corners[rows] = np.stack([turned.real, turned.imag], axis=-1) + (starts + ends)[:, None] / 2
        for row, angle in zip(rows, angles + offset, strict=True):
            if boxes.outlines is not None and boxes.outlines[row] is not None:
                corners[row] = _around(boxes.outlines[row], angle)
    return corners


def _around(points: np.ndarray, angle: float) -> np.ndarray:
    """A polygon leaves nothing to estimate."""
    cos, sin = np.cos(angle), np.sin(angle)
    axes = np.array([[cos, -sin], [sin, cos]])
    along = points @ axes.T
    (left, top), (right, bottom) = along.min(axis=0), along.max(axis=0)
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]]) @ axes


def _contrast(pairs: np.ndarray, power: float) -> np.ndarray:
    """From -1 to 1. That of a box's sides is that of the subject's, times that of the angle's cosine and sine."""
    first, second = np.abs(pairs.T) ** power
    return (first - second) / (first + second)


def _directions(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _power_and_offset(sides: np.ndarray, angles: np.ndarray) -> tuple[float, float]:
    """The power that fits the subjects, and the angle to their axes from a common pose that may point anywhere."""
    if len(sides) < _LEAST_BOXES:
        return _POWERS[0], 0.0
    sample = np.random.default_rng(0).permutation(len(sides))[:_SAMPLE]
    sides, angles, errors = sides[sample], angles[sample], {}
    for offset, power in itertools.product(_OFFSETS, _POWERS):
        seen, lever = _contrast(sides, power), _contrast(_directions(angles + offset), power)
        expected = (lever * (seen @ lever) / (lever @ lever + 1e-9)).clip(-0.999, 0.999)
        errors[power, offset] = np.abs(np.log(sides[:, 0] / sides[:, 1]) - 2 * np.arctanh(expected) / power).mean()
    best = min(errors, key=errors.__getitem__)
    return best if errors[best] < _CLEARLY_BETTER * errors[_POWERS[0], 0] - 1e-3 else (_POWERS[0], 0.0)


def _extents(sides: np.ndarray, angles: np.ndarray, power: float, tracks: np.ndarray) -> np.ndarray:
    """(n, 2) breadths and lengths. Near 45 degrees, a box takes its shape from its track and its class."""
    directions = _directions(angles)
    seen, lever = _contrast(sides, power), _contrast(directions, power)
    usual = seen @ lever / (lever @ lever + 1e-3)
    usual = ((np.bincount(tracks, seen * lever) + usual) / (np.bincount(tracks, lever**2) + 1))[tracks]
    trust = _TRUST_IN_USUAL * (1 - lever**2)  # a box that lies along the axes is exact
    limit = np.maximum(_contrast(np.array([_MOST_ELONGATED, 1]), power), np.abs(seen))
    shape = ((seen * lever + trust * usual) / (lever**2 + trust)).clip(-limit, limit)
    size = (sides**power).sum(axis=1) / (np.abs(directions) ** power).sum(axis=1)
    return (size[:, None] * np.column_stack([1 + shape, 1 - shape]) / 2) ** (1 / power)


def write_oriented(
    folder: Path,
    boxes: Boxes,
    degrees: np.ndarray,
    images: Path | Iterable[tuple[int, np.ndarray]],
    earlier: EarlierRun,
) -> None:
    """Write every box's corners to a table, and the images with their boxes in YOLO's and DOTA's formats.

    `images` is the folder of `boxes.names`, or some of a video's frames, each with its place from 0.
    """
    corners = oriented_corners(boxes, degrees) + 0.5  # these formats count from the image's edge
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    for part in ("images", "labels", "labelTxt"):
        (partial / part).mkdir(parents=True)
    titles = [*boxes.columns, "class", *(f"{axis}{corner}" for corner in "1234" for axis in "xy")]
    rows = (
        [*boxes.key(row), boxes.classes[boxes.category[row]], *corners[row].astype(float).round(1).ravel().tolist()]
        for row in range(len(boxes))
    )
    write_csv(partial / "boxes.csv", titles, rows)
    words = ["_".join(name.split()) for name in boxes.classes]  # DOTA splits at spaces
    for image, stem, size in _placed_images(partial / "images", boxes, images):
        yolo, dota = [], []
        for row in range(*np.searchsorted(boxes.image, [image, image + 1])):
            # Ultralytics drops an image that has a corner outside it.
            shares = (corners[row] / size[::-1]).clip(0, 1).ravel()
            yolo.append(f"{boxes.category[row]} {' '.join(f'{share:.6f}' for share in shares)}\n")
            dota.append(
                f"{' '.join(f'{value:.1f}' for value in corners[row].ravel())} {words[boxes.category[row]]} 0\n"
            )
        (partial / "labels" / f"{stem}.txt").write_text("".join(yolo))
        (partial / "labelTxt" / f"{stem}.txt").write_text("".join(dota), encoding="utf-8")
    description = {"train": "images", "val": "images", "names": dict(enumerate(boxes.classes))}
    advice = "# For a fair score, point val to images that are not trained on.\n"
    (partial / "data.yaml").write_text(advice + yaml.safe_dump(description, sort_keys=False))

    if _same_files(partial, folder):
        shutil.rmtree(partial)
    else:
        earlier.move(folder)
        partial.rename(folder)


def _placed_images(
    folder: Path, boxes: Boxes, images: Path | Iterable[tuple[int, np.ndarray]]
) -> Iterator[tuple[int, str, Size]]:
    """Each image's place, its new stem and its size. All go in one folder, which is what MMRotate reads."""
    if not isinstance(images, Path):
        for frame, pixels in images:
            stem = f"{frame + (boxes.first_frame or 0):06d}"
            write_image(folder / f"{stem}.jpg", Image.fromarray(pixels), quality=95)
            yield frame, stem, pixels.shape[:2]
        return
    taken: set[str] = set()
    for image in np.unique(boxes.image).tolist():
        name = PurePosixPath(boxes.names[image])
        stem = "_".join(name.with_suffix("").parts)[-200:]
        while stem.lower() in taken:
            stem += f"_{image}"
        taken.add(stem.lower())
        shutil.copyfile(images / name, folder / f"{stem}{name.suffix}")
        yield image, stem, image_size(images / name)


def _same_files(new: Path, old: Path) -> bool:
    """Whether `old` holds all of `new` already. It may hold more, such as a trainer's cache."""
    pairs = ((file, old / file.relative_to(new)) for file in new.rglob("*") if file.is_file())
    return all(twin.is_file() and twin.read_bytes() == file.read_bytes() for file, twin in pairs)
