"""The boxes to align: those of a data set's images, or those that a tracker found in a video's frames."""

import codecs
import math
import re
import warnings
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmcanon.errors import InputError, InputWarning
from mmcanon.files import Line, as_number, files_below, image_size, name_some
from mmcanon.geometry import Size

from ._datasets import cells_in, read_labels, yolo_classes, yolo_description, yolo_layout, yolo_rows

_MOT_COLUMNS = ("frame", "track", "left", "top", "width", "height", "flag", "class")
_TITLES = {
    "frame": "frame(id|idx|index|no|num|number)?",
    "track": "(track|tracker|object|obj|target|animal|individual)(id)?|id|identity",
    "left": "(bb|bbox|box)?(left|x|x1|xmin)",
    "top": "(bb|bbox|box)?(top|y|y1|ymin)",
    "width": "(bb|bbox|box)?(width|w)",
    "height": "(bb|bbox|box)?(height|h)",
    "right": "right|x2|xmax",
    "bottom": "bottom|y2|ymax",
    "centre_x": "cx|xc|xcent(er|re)|cent(er|re)x",
    "centre_y": "cy|yc|ycent(er|re)|cent(er|re)y",
    "flag": "conf|confidence|flag|consider|notignored",
    "class": "class(id)?|cls|category(id)?",
}
_VAGUE_TITLES = ("x", "y", "id")  # which yield to a clearer one
_WAYS_TO_GIVE_A_BOX = (
    ("left", "top", "width", "height"),
    ("left", "top", "right", "bottom"),
    ("centre_x", "centre_y", "width", "height"),
)
_MOST_OUTSIDE = 0.02  # a tracker may follow an animal a little way out of the frame
_LEAST_REACH = 0.7
_LEAST_TO_JUDGE = 10
_LARGEST_NUMBER = 2**53
_LOST = ("", "nan")  # what a tracker writes for a box that it has lost


@dataclass(frozen=True, eq=False)
class Boxes:
    """One row for each box, in the order of `image` and then `number`.

    Attributes:
        image: (n,): a place in `names`, or a video's frame counted from 0.
        number: (n,): the box's number in its file, or its track. Boxes without a track count from -1 downwards.
        category: (n,): a place in `classes`.
        corners: (n, 4): x1, y1, x2 and y2, from the pixel centres of the image as it is shown.
        first_frame: The number that the file gives to the first frame, or None if it names images.
        outlines: (n,): for a data set, the corners of each box's polygons, or None where it has none.
    """

    image: np.ndarray
    number: np.ndarray
    category: np.ndarray
    corners: np.ndarray
    classes: Sequence[str]
    names: Sequence[str] = ()
    first_frame: int | None = None
    outlines: np.ndarray | None = None

    @property
    def columns(self) -> tuple[str, str]:
        """The columns that name a box in a table."""
        return ("path", "box") if self.first_frame is None else ("frame", "track")

    def key(self, row: int) -> tuple[str | int, int]:
        """A box's cells in those columns."""
        image, number = int(self.image[row]), int(self.number[row])
        return self.names[image] if self.first_frame is None else image + self.first_frame, number

    def describe(self, row: int) -> str:
        return ", ".join(f"{column} {cell}" for column, cell in zip(self.columns, self.key(row), strict=True))

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, rows: Any) -> "Boxes":
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **{name: value[rows] for name, value in arrays.items()})


def read_boxes(path: Path, source: Path, names: Sequence[str]) -> Boxes:
    """COCO or YOLO boxes of these images below `source`. For a MOT file, the images are the frames, in order."""
    if path.is_file() and path.suffix.lower() not in (".json", ".yaml", ".yml"):
        frames = sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
        return replace(read_tracks(path, image_size(source / frames[0]), len(frames)), names=frames)
    labels, places = read_labels(path, source, names), {name: place for place, name in enumerate(names)}
    keys, corners, sizes, outlines = [], [], [], []
    for image in labels.images:
        for instance in image.instances:
            is_crowd = labels.kind == "COCO" and str(instance.record.get("iscrowd")).lower() in ("1", "true")
            if (box := instance.bounds) is not None and not is_crowd:
                is_moved = image.to_shown.input_size != image.to_shown.output_size and (box[2:] > box[:2]).all()
                keys.append((places[image.name], instance.number, instance.category))
                corners.append(image.to_shown.warp_boxes(box)[0] if is_moved else box)
                sizes.append(image.to_shown.output_size)
                outlines.append(image.to_shown.warp_points(np.vstack(instance.polygons)) if instance.polygons else None)
    if not keys:
        raise InputError(f"{path} holds no boxes")
    images, numbers, categories = np.array(keys).T
    boxes = Boxes(images, numbers, categories, np.array(corners, np.float32), labels.classes, list(names))
    return _usable(path, replace(boxes, outlines=np.fromiter(outlines, object)), np.array(sizes))


def read_tracks(path: Path, size: Size, frame_count: int | None = None) -> Boxes:
    """A MOT file, or Ultralytics' folder with a file for each frame, for a video of this (height, width)."""
    if not path.exists():
        raise InputError(f"{path} is missing")
    if path.suffix.lower() in (".json", ".yaml", ".yml"):
        raise InputError(f"{path} is for images. A video needs a MOT file, or a folder with a YOLO file for each frame")
    boxes = _read_frame_files(path, size) if path.is_dir() else _read_mot(path)
    if not len(boxes):
        raise InputError(f"{path} holds no boxes")
    first = boxes.first_frame or 0
    boxes = replace(boxes, image=boxes.image - first)
    if frame_count is not None and boxes.image.max() >= frame_count:
        span = f"frames {first} to {boxes.image.max() + first:,}, but there are only {frame_count:,} frames"
        raise InputError(f"{path} has boxes for {span}. Are they from another video, or is this one damaged?")
    _require_size(path, boxes.corners, size)
    if first == 0:
        warnings.warn(f"{path} has a frame 0, so its frames are counted from 0", InputWarning, stacklevel=2)
    return _usable(path, _with_own_numbers(boxes), np.array(size))


def _require_size(path: Path, corners: np.ndarray, size: Size) -> None:
    """A MOT file does not state the size of its frames, so only the boxes can tell."""
    frame, reach = np.array(size[::-1]), np.nan_to_num(corners[:, 2:]).max(axis=0) + 0.5
    sizes = f"reach to {reach[0]:.0f} x {reach[1]:.0f} pixels, and the frames have {frame[0]} x {frame[1]}"
    if (corners[:, :2] > frame).any(axis=1).sum() > max(_MOST_OUTSIDE * len(corners), 1):
        raise InputError(f"The boxes in {path} are for another size or another video: they {sizes}")
    if 0 < reach.max() <= 2:
        raise InputError(f"The boxes in {path} must be in pixels, but they {sizes}")
    if (reach < _LEAST_REACH * frame).all():
        warnings.warn(f"Are the boxes in {path} for a smaller video? They only {sizes}", InputWarning, stacklevel=3)


def _with_own_numbers(boxes: Boxes) -> Boxes:
    """A detector gives every box the track -1. In each frame, these become -1, -2 and so on."""
    rows = np.flatnonzero(boxes.number < 0)
    rows = rows[boxes.image[rows].argsort(kind="stable")]
    numbers, frames = boxes.number.copy(), boxes.image[rows]
    numbers[rows] = np.searchsorted(frames, frames) - np.arange(len(rows)) - 1
    return replace(boxes, number=numbers)


def _usable(path: Path, boxes: Boxes, sizes: np.ndarray) -> Boxes:
    """In order, each box once, and without those that show nothing."""
    starts, ends = boxes.corners[:, :2], boxes.corners[:, 2:]
    shows = ((ends > starts) & (ends > -0.5) & (starts < sizes[..., ::-1] - 0.5)).all(axis=1)
    shows &= np.isfinite(boxes.corners).all(axis=1)
    if not shows.any():
        raise InputError(f"Every box in {path} is empty or outside its image")
    if len(lost := np.flatnonzero(~shows)):
        which = f"{len(lost):,} of the boxes in {path}, first {boxes.describe(lost[0])}"
        warnings.warn(f"Left out (empty, or outside the image): {which}", InputWarning, stacklevel=3)
    order = np.lexsort((boxes.number, boxes.image))
    boxes = boxes[order[shows[order]]]
    repeats = np.flatnonzero((np.diff(boxes.image) == 0) & (np.diff(boxes.number) == 0))
    if len(clashes := repeats[(boxes.corners[repeats] != boxes.corners[repeats + 1]).any(axis=1)]):
        raise InputError(f"{path} has two different boxes for {boxes.describe(clashes[0])}")
    return boxes[np.delete(np.arange(len(boxes)), repeats)] if len(repeats) else boxes


def _read_mot(path: Path) -> Boxes:
    """Rows go straight into arrays, at 40 bytes each. `image` holds the frames as they are written."""
    keys, values = array("q"), array("f")
    columns: dict[str, int] = {}
    named: dict[str, int] = {}
    above: list[Line] = []
    for line in _lines(path):
        cells = cells_in(line.text)
        if not columns:
            if not _is_row(cells):
                above.append(line)
                continue
            named = _named_columns(above, len(cells))
            columns = named or {name: place for place, name in enumerate(_MOT_COLUMNS)}
        elif not any(cells) or line.text.startswith("#"):
            continue
        frame, track, *others = _mot_row(line, cells, columns)
        keys.extend((int(frame), int(track)))
        values.extend(others)
    frames, tracks = np.frombuffer(keys, np.int64).reshape(-1, 2).T
    table = np.frombuffer(values, np.float32).reshape(-1, 6)
    if not named and _hold_far_corners(table[:, :4]):
        raise InputError(
            f"The fifth and sixth columns of {path} seem to be a corner, where MOT has the width and the height. "
            "Name them in a first row: frame,track,x1,y1,x2,y2 or frame,track,left,top,width,height"
        )

    # Ground truth marks the boxes to ignore with 0 where a tracker writes its confidence.
    flags, kinds = table[:, 4], table[:, 5]
    is_ignored = (flags == 0) & (np.isin(flags, (0, 1)).all() and flags.any())
    has_classes = ((kinds >= 0) & (kinds % 1 == 0)).all()
    found, categories = np.unique(kinds if has_classes else np.zeros_like(kinds), return_inverse=True)
    classes = [f"{kind:.0f}" for kind in found] if has_classes else ["object"]
    return Boxes(frames, tracks, categories, table[:, :4], classes, first_frame=int(frames.min(initial=1)))[~is_ignored]


def _is_row(cells: list[str]) -> bool:
    """Unlike a title or a header. A lost box has only its frame and track."""
    numbers = sum(as_number(cell) is not None for cell in cells)
    return numbers >= 4 or 2 <= numbers == sum(cell.lower() not in _LOST for cell in cells)


def _hold_far_corners(corners: np.ndarray) -> bool:
    """Whether x2 and y2 were taken for the sides. Those then exceed x1 and y1, and rise and fall with them."""
    corners = corners[np.isfinite(corners).all(axis=1)]
    starts, sides = corners[:, :2], corners[:, 2:] - corners[:, :2]
    if len(corners) < _LEAST_TO_JUDGE or (sides < starts).any():
        return False
    return bool((sides - starts).var(axis=0).sum() < 0.5 * sides.var(axis=0).sum())


def _lines(path: Path) -> Iterator[Line]:
    """Unlike `read_lines`, this never holds the whole file. Only digits matter here, so any code page will do."""
    with path.open("rb") as start:
        is_wide = start.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    with path.open(encoding="utf-16" if is_wide else "utf-8-sig", errors="replace") as file:
        for number, text in enumerate(file, start=1):
            yield Line(path, number, text.strip())


def _named_columns(above: Sequence[Line], width: int) -> dict[str, int]:
    """The place of each column, if one of these lines is a header for rows of so many cells."""
    for line in above[::-1]:
        titles = [re.sub(r"\(.*\)|[^a-z\d]", "", cell.lower()) for cell in cells_in(line.text.lstrip("# "))]
        columns: dict[str, int] = {}
        for place, title in sorted(enumerate(titles), key=lambda column: column[1] in _VAGUE_TITLES):
            for name in (name for name, pattern in _TITLES.items() if re.fullmatch(pattern, title)):
                columns.setdefault(name, place)
        if any({"frame", *way} <= columns.keys() for way in _WAYS_TO_GIVE_A_BOX):
            if len(titles) == width - 1:  # R and pandas give no title to their row numbers, which come first
                raise line.error(f"the header names {len(titles)} columns, and the rows have {width}: name them all")
            if "centre_x" in columns and titles[columns.get("left", 0)] == "x":
                del columns["left"]
            return columns
        if len(titles) >= 5 and len(columns) >= 2:
            raise line.error(f"the header must name the columns {', '.join(_MOT_COLUMNS[:6])}")
    return {}


def _mot_row(line: Line, cells: list[str], columns: dict[str, int]) -> tuple[float, ...]:
    """The frame, the track, the corners, the flag and the class."""
    row = {"track": -1.0, "flag": 1.0, "class": -1.0}
    for name, place in columns.items():
        cell = cells[place] if place < len(cells) else None
        if cell is not None and (value := as_number(cell)) is not None:
            row[name] = value
        elif name in ("flag", "class"):
            continue
        elif (cell or "").lower() in _LOST and name != "frame" and (cell is not None or line.text[-1] in ",;"):
            row.setdefault(name, math.nan)
        else:
            raise line.error(f"expected MOT's frame, track, left, top, width and height, found {line.text[:60]!r}")
    frame, track = row["frame"], row["track"]
    if frame < 0 or frame % 1 or track % 1 or max(frame, abs(track)) > _LARGEST_NUMBER:
        raise line.error(f"the frame and the track must be whole numbers, and frames start at 1: {frame:g}, {track:g}")
    if "centre_x" in row and not {"left", "top"} <= row.keys():
        row["left"], row["top"] = row["centre_x"] - row["width"] / 2, row["centre_y"] - row["height"] / 2
    if not {"right", "bottom"} <= row.keys():
        row["right"], row["bottom"] = row["left"] + row["width"], row["top"] + row["height"]
    return frame, track, *(row[side] - 0.5 for side in ("left", "top", "right", "bottom")), row["flag"], row["class"]


def _read_frame_files(folder: Path, size: Size) -> Boxes:
    """What Ultralytics' `save_txt` writes for a video: `<name>_<frame>.txt`, with any track at the end of each row."""
    named = [(file, re.fullmatch(r"(.*?)(\d+)\.txt", file.name)) for file in files_below(folder)]
    files = {file: match for file, match in named if match}
    if len(videos := sorted({str(file.parent / match[1]) for file, match in files.items()})) != 1:
        found = f"those of several: {name_some(videos)}" if videos else "none"
        raise InputError(f"{folder} must hold one video's files, named like video_1.txt, but holds {found}")
    documents = yolo_description(folder)
    description: dict[str, Any] = next(iter(documents.values()), {})
    sample = [cells for file in list(files)[:: len(files) // 100 + 1] for _, cells in yolo_rows(file)]
    layout = yolo_layout(folder, sample, description, is_declared=False)
    keys, values = array("q"), array("f")
    for file, match in files.items():
        for line, cells in yolo_rows(file):
            # A tracker leaves the track out until it has confirmed a box.
            has_track = layout.has_tracks and len(cells) > 5 and cells[-1].isdecimal()
            instance = replace(layout, has_tracks=has_track).instance(0, line, cells, size)
            keys.extend((int(match[2]), int(cells[-1]) if has_track else -1, instance.category))
            values.extend(np.asarray(instance.bounds))
    frames, tracks, categories = np.frombuffer(keys, np.int64).reshape(-1, 3).T
    corners = np.frombuffer(values, np.float32).reshape(-1, 4)
    classes = yolo_classes(description, categories.max(initial=0))
    first = min(1, *(int(match[2]) for match in files.values()))  # CVAT's frame 0 has a file even if it has no box
    return Boxes(frames, tracks, categories, corners, classes, first_frame=first)
