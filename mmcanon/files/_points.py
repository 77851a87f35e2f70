"""Point lists, as spreadsheets and annotation tools save them."""

import csv
import math
from pathlib import Path

import numpy as np

from ._lists import Line, read_lines

_MISSING = ("NA", "N/A", "#N/A", "NULL", "NONE")


def read_points(path: str | Path) -> np.ndarray:
    """(n, 2) from the first two columns, or from those that a header row names x and y."""
    lines = read_lines(path, keep_tabs=True)
    rows = [(line, fields) for line in lines if any(fields := _fields(line)) and line.text[:2] != "# "]
    columns = 0, 1
    for place, (_, fields) in enumerate(rows):
        names = [field.lower() for field in fields]
        if "x" in names and "y" in names:
            columns, rows = (names.index("x"), names.index("y")), rows[place + 1 :]
            break
    else:
        rows = _without_names(rows)
    points = []
    for line, fields in rows:
        point = [_number(fields[column]) if column < len(fields) else None for column in columns]
        if not all(value is not None and math.isfinite(value) for value in point):
            raise line.error(f"expected numbers for x and y, found {line.text!r}")
        points.append(point)
    return np.array(points, np.float64).reshape(-1, 2)


def _without_names(rows: list[tuple[Line, list[str]]]) -> list[tuple[Line, list[str]]]:
    """The rows of a file that does not name x and y, unless its first two columns may be something else."""
    rows = [(line, _trimmed(fields)) for line, fields in rows]
    if rows and all(_number(field) is None and field.upper() not in _MISSING for field in rows[0][1]):
        (line, names), *rows = rows
        if len(names) > 2 or (rows and len(rows[0][1]) > 2):
            raise line.error(f"name the columns of the points x and y; found {line.text.strip()!r}")
    for line, fields in rows:
        if len(fields) != len(rows[0][1]):
            raise line.error(f"expected {len(rows[0][1])} values, as in line {rows[0][0].number}, found {line.text!r}")
    if rows and all(len(row) == 5 and all(0 <= (_number(part) or 0) <= 1 for part in row[1:]) for _, row in rows):
        raise rows[0][0].error("these look like YOLO boxes, not like x and y in pixels")
    return rows


def _trimmed(fields: list[str]) -> list[str]:
    filled = [place for place, field in enumerate(fields) if field]
    return fields[: filled[-1] + 1]


def _fields(line: Line) -> list[str]:
    delimiter = next((mark for mark in "\t;," if mark in line.text.strip()), " ")
    fields = next(csv.reader([line.text], delimiter=delimiter, skipinitialspace=True))
    # Spreadsheets that write decimal commas put something else between the columns.
    return [field.strip() if delimiter == "," else field.strip().replace(",", ".") for field in fields]


def _number(field: str) -> float | None:
    try:
        return float(field)
    except ValueError:
        return None
