"""The points of one image, from tables as spreadsheets and annotation tools save them."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmcanon.errors import InputError

from ._tables import Table, as_number, cells_of, find_table, first_lines, is_comment, unguarded
from ._text import Line, read_text

_FARTHEST = 1e7
_AXES = {"x": "x|cx|px|col|column|axis_1", "y": "y|cy|py|row|axis_0"}
_FILLER = "px|pixels?|coord(inate)?|pos(ition)?|loc(ation)?|cent(er|re|roid)|point|head"
_ALIASES = {
    **{axis: rf"(({_FILLER})_?)*({names})(_?({_FILLER}))*" for axis, names in _AXES.items()},
    "image": "file|file_?name|path",
    "width": "w",
    "height": "h",
}
_LABEL_COLUMNS = ("category", "category_name", "class", "class_name", "label", "category_id", "class_id")
_MAY_BE_THOUSANDS = re.compile(r"-?[1-9]\d?[.,]\d{3}")
_ADVICE = "put a header above them that names the columns x and y"


@dataclass(frozen=True)
class PointAnnotations:
    """(n, 2) points and their file, with any (height, width) that it gives the image, and any label of each point."""

    points: np.ndarray
    source: Path
    size: tuple[float, float] | None = None
    labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (np.abs(self.points) < _FARTHEST).all():
            row = int((np.abs(self.points) < _FARTHEST).all(axis=1).argmin())
            raise InputError(f"{self.source}: point {row + 1} is no place in an image, but {self.points[row].tolist()}")

    @classmethod
    def none(cls, source: Path) -> "PointAnnotations":
        return cls(np.empty((0, 2)), source)

    def require_fit(self, image: Path, size: tuple[int, int]) -> None:
        """Refuse labels that were made for another picture, or are not in pixels."""
        misfit = f"The labels in {self.source} do not fit {image}, which is {size[1]} x {size[0]} pixels"
        if self.size is not None and tuple(self.size) != size:
            raise InputError(
                f"{misfit}: they give a width of {self.size[1]:g} and a height of {self.size[0]:g}. They may be boxes, "
                "or the photo may have been resized, or labelled without its EXIF rotation"
            )
        if (self.points % 1).any() and (np.abs(self.points) <= 1.01).all():
            raise InputError(f"{misfit}: all lie between 0 and 1. Multiply them by the width and the height")

    def count_outside(self, size: tuple[int, int]) -> int:
        return int(((self.points < -1) | (self.points > size[::-1])).any(axis=1).sum())


def read_heads(path: Path, starts_with_points: bool = False) -> PointAnnotations:
    """The file of one image. With `starts_with_points`, unnamed columns are known to begin with x and y."""
    text = read_text(path)
    if table := find_point_table(path, text):
        found = heads_by_image(table)
        if len(found) > 1:
            raise InputError(f"{path} is named like one image, but lists {len(found)}. Give it another name")
        return next(iter(found.values()), PointAnnotations.none(path))
    table = _unnamed_table(path, text)
    if table is None:
        return PointAnnotations.none(path)
    heads = heads_by_image(table)[""]
    if not starts_with_points and (other := _other_meaning(heads.points, len(table.names))):
        raise Line(path, table.header_line + 1, "").error(f"{other}. If these are points in pixels, {_ADVICE}")
    return heads


def find_point_table(path: Path, text: str) -> Table | None:
    table = find_table(path, text, ["x", "y"], _usual_name)
    if table is not None and "axis_2" in table.names:
        raise InputError(f"{path} has points with three axes: name two of its columns x and y, and delete the third")
    if table is None or not text.startswith("#"):
        return table
    # NumPy writes a header as a comment, whatever separates its names. A comment of another width is prose.
    _, line, _ = next(first_lines(table.body), (0, "", 0))
    fitting = [mark for mark in (table.separator, *";, ") if len(cells_of(line, mark)) == len(table.names)]
    return replace(table, separator=fitting[0]) if fitting else None if _separator_of(line) else table


def heads_by_image(table: Table) -> dict[str, PointAnnotations]:
    """By the column `image`, or under an empty name without one. A row without x and y lists an empty image."""
    points = np.array([list(map(as_number, table.column(axis))) for axis in "xy"], np.float64).T
    rows = _rows_by_image(table)
    for index in np.flatnonzero(np.isnan(points).any(axis=1)).tolist():
        row = table.row(index)
        if not row.text("image") or (row.text("x") + row.text("y")).strip():
            points[index] = row.number("x"), row.number("y")  # which name the fault
    _refuse_doubtful_numbers(table)
    labels = next((table.column(name) for name in _LABEL_COLUMNS if name in table.names), None)
    found = {}
    for name, indices in rows.items():
        first, marked = table.row(indices[0]), np.array(indices)[~np.isnan(points[indices, 0])]
        size = stated_size(as_number(first.text("height")), as_number(first.text("width")))
        own_labels = tuple(labels[index] for index in marked) if labels else ()
        found[name] = PointAnnotations(points[marked], table.path, size, own_labels)
    return found


def stated_size(height: Any, width: Any) -> tuple[float, float] | None:
    """Tools that do not know it write 0, -1 or nothing."""
    size = float(height or 0), float(width or 0)
    return size if min(size) > 0 else None


def _rows_by_image(table: Table) -> dict[str, list[int]]:
    if "image" not in table.names:
        count = len(table.column("x"))
        return {"": list(range(count))} if count else {}
    rows = defaultdict(list)
    for index, name in enumerate(table.column("image")):
        rows[unguarded(name).strip()].append(index)
    if "" in rows:
        raise table.row(rows[""][0]).line.error("the row names no image")
    return rows


def _usual_name(name: str) -> str:
    return next((usual for usual, others in _ALIASES.items() if re.fullmatch(others, name)), name)


def _refuse_doubtful_numbers(table: Table) -> None:
    """Such as 1,030, or 1.030 in a table that has decimal commas."""
    cells = table.column("x") + table.column("y")
    if "," not in "".join(cells):
        return
    doubtful = {place: cell for place, cell in enumerate(map(str.strip, cells)) if _MAY_BE_THOUSANDS.fullmatch(cell)}
    has_decimal_commas = any(cell.rfind(",") > cell.rfind(".") for at, cell in enumerate(cells) if at not in doubtful)
    for place, cell in doubtful.items():
        if ("." if has_decimal_commas else ",") in cell:
            line = table.row(place % (len(cells) // 2)).line
            raise line.error(f"{cell} may have thousands or decimals; save the numbers like 1030 and 1.03")


def _unnamed_table(path: Path, text: str) -> Table | None:
    """None for a file without rows."""
    lines = [Line(path, number, line) for number, line, _ in first_lines(text) if line.strip(",; \t")]
    lines = [line for line in lines if not is_comment(line.text)]
    if not lines:
        return None
    first = next((line for line in lines if _separator_of(line.text)), lines[0])
    separator = _separator_of(first.text)
    if separator is None:
        raise _no_point(first)
    for line in lines[: lines.index(first)]:
        if not _is_title(line.text, separator):
            raise _no_point(line)
    names = ["x", "y", *map(str, range(2, len(cells_of(first.text.rstrip(",; \t"), separator))))]
    start = max((end for number, _, end in first_lines(text) if number < first.number), default=0)
    return Table(path, separator, names, names, first.number - 1, text[text.index(first.text, start) :])


def _no_point(line: Line) -> InputError:
    return line.error(f"expected two numbers, or a header that names the columns x and y, found {line.text[:60]!r}")


def _is_title(line: str, separator: str) -> bool:
    """Words in the first cell alone. Two cells might name the columns, or be a damaged point."""
    words, *others = cells_of(line, separator)
    return line.startswith("sep=") or (words[:1].isalpha() and not any(others))


def _separator_of(line: str) -> str | None:
    """The one with which the line starts with two numbers."""
    starts = {separator: cells_of(line, separator)[:2] for separator in "; ,"}
    return next((mark for mark, cells in starts.items() if len(cells) == 2 and None not in map(as_number, cells)), None)


def _other_meaning(points: np.ndarray, width: int) -> str | None:
    """What else than x and y the first two of `width` unnamed columns may be."""
    first, second = points.T
    if points[0].tolist() == [0, 1]:
        return "the first row may be the numbers of the columns"
    if width == 2:
        return None
    if ((second >= 0) & (second <= 1)).all():
        return "these look like YOLO rows"
    if (first % 1 == 0).all() and (first.max() < 10 or (len(first) > 1 and (np.diff(first) == 1).all())):
        return "the first column may number the rows or the classes"
    return "these may be boxes" if width in (4, 5) else None
