"""Tables of points, as spreadsheets and annotation tools save them."""

import io
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmcanon.errors import InputError

from ._heads import Heads
from ._tables import Row, Table, as_number, cells_of, find_table, first_lines, is_comment, unguarded
from ._text import Line, read_text

_AXES = {"x": "x|cx|px|col|column|axis_1", "y": "y|cy|py|row|axis_0"}
_FILLER = "px|pixels?|coord(inate)?|pos(ition)?|loc(ation)?|cent(er|re|roid)|point|head"
_ALIASES = {
    **{axis: rf"(({_FILLER})_?)*({names})(_?({_FILLER}))*" for axis, names in _AXES.items()},
    "image": "file|file_?name|path",
    "width": "w",
    "height": "h",
}
_MAY_BE_THOUSANDS = re.compile(r"-?[1-9]\d?[.,]\d{3}")
_ADVICE = "put a header above them that names the columns x and y"


def read_points(path: str | Path) -> np.ndarray:
    """(n, 2) from the columns that a header names x and y, or from the first two."""
    return read_heads(Path(path)).points


def read_heads(path: Path, starts_with_points: bool = False) -> Heads:
    """The file of one image. With `starts_with_points`, unnamed columns are known to begin with x and y."""
    text = read_text(path)
    if table := find_point_table(path, text):
        found = heads_by_image(table)
        if len(found) > 1:
            raise InputError(f"{path} is named like one image, but lists {len(found)}. Give it another name")
        return next(iter(found.values()), Heads.none(path))
    table = _unnamed_table(path, text)
    if table is None:
        return Heads.none(path)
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


def heads_by_image(table: Table) -> dict[str, Heads]:
    """By the column `image`, or under an empty name without one. A row without x and y lists an empty image."""
    names, numbers = _plain_columns(table) or _careful_columns(table)
    rows = defaultdict(list)
    for row, name in enumerate(names):
        rows[name].append(row)
    found = {}
    for name, own in rows.items() if names else [("", slice(None))] if len(numbers) else []:
        points, (width, height) = numbers[own, :2], numbers[own, 2:][0]
        size = (height, width) if width > 0 and height > 0 else None
        found[name] = Heads(points[~np.isnan(points[:, 0])], table.path, size)
    return found


def _usual_name(name: str) -> str:
    return next((usual for usual, others in _ALIASES.items() if re.fullmatch(others, name)), name)


def _plain_columns(table: Table) -> tuple[list[str], np.ndarray] | None:
    """As `_careful_columns` but much faster, or None unless every line is one complete row of plain numbers."""
    wanted, body = ("x", "y", "width", "height"), table.body.rstrip()
    kinds = [np.float64 if name in wanted else object if name == "image" else "U1" for name in table.names]
    if not body:
        return None
    try:
        columns = np.loadtxt(
            io.StringIO(body, newline=None),
            [(f"f{place}", kind) for place, kind in enumerate(kinds)],
            comments=None,
            delimiter=None if table.separator == " " else table.separator,
            quotechar='"',
            ndmin=1,
            unpack=True,
        )
    except ValueError:
        return None
    cells = dict(zip(table.names, columns, strict=True))
    numbers = np.column_stack([cells.get(name, np.zeros(len(cells["x"]))) for name in wanted])
    names = cells["image"].tolist() if "image" in cells else []
    is_plain = all(name and name == unguarded(name).strip(' "#') for name in set(names))
    is_whole = len(numbers) == body.count("\n") + 1 and np.isfinite(numbers).all()
    return (names, numbers) if is_plain and is_whole else None


def _careful_columns(table: Table) -> tuple[list[str], np.ndarray]:
    """Each row's image, if they are named, and its x, y, width and height."""
    names, numbers, has_names = [], [], "image" in table.names
    doubtful: dict[str, tuple[Row, str]] = {}
    has_decimal_commas = False
    for row in table.rows():
        cells = row.text("x").strip(), row.text("y").strip()
        if has_names:
            names.append(row.text("image").strip())
            if not names[-1]:
                raise row.line.error("the row names no image")
        point = (row.number("x"), row.number("y")) if any(cells) or not has_names else (np.nan, np.nan)
        numbers.append((*point, *(as_number(row.text(side)) or 0 for side in ("width", "height"))))
        for cell in cells:
            if _MAY_BE_THOUSANDS.fullmatch(cell):
                doubtful.setdefault(cell[-4], (row, cell))
            elif cell.rfind(",") > cell.rfind("."):
                has_decimal_commas = True
    if found := doubtful.get("." if has_decimal_commas else ","):
        raise found[0].line.error(f"{found[1]} may have thousands or decimals; save the numbers like 1030 and 1.03")
    return names, np.array(numbers, np.float64).reshape(-1, 4)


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
