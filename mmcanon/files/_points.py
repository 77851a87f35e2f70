"""Point lists, as spreadsheets and annotation tools save them."""

import csv
import math
from pathlib import Path

import numpy as np

from ._lists import Line, read_lines


def read_points(path: str | Path) -> np.ndarray:
    """(n, 2) from the first two columns, or from those that a header row names x and y."""
    rows = [(line, fields) for line in read_lines(path) if any(fields := _fields(line)) and line.text[:2] != "# "]
    columns = 0, 1
    for place, (_, fields) in enumerate(rows):
        names = [field.lower() for field in fields]
        if "x" in names and "y" in names:
            columns, rows = (names.index("x"), names.index("y")), rows[place + 1 :]
            break
    else:
        if rows and all(_number(field) is None for field in rows[0][1]):
            rows = rows[1:]
    points = []
    for line, fields in rows:
        point = [_number(fields[column]) if column < len(fields) else None for column in columns]
        if not all(value is not None and math.isfinite(value) for value in point):
            raise line.error(f"expected numbers for x and y, found {line.text!r}")
        points.append(point)
    return np.array(points, np.float64).reshape(-1, 2)


def _fields(line: Line) -> list[str]:
    delimiter = next((mark for mark in "\t;," if mark in line.text), " ")
    fields = next(csv.reader([line.text], delimiter=delimiter, skipinitialspace=True))
    # Spreadsheets that write decimal commas put something else between the columns.
    return [field.strip() if delimiter == "," else field.strip().replace(",", ".") for field in fields]


def _number(field: str) -> float | None:
    try:
        return float(field)
    except ValueError:
        return None
