"""Tables that survive a visit to a spreadsheet."""

import codecs
import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mmcanon.errors import InputError

from ._atomic import atomic_path
from ._lists import Line

# Text that a spreadsheet would compute gets an apostrophe in front. So does text that looks guarded already, which
# lets the reader take exactly one away.
_NEEDS_GUARD = re.compile(r"'*[=+\-@\s\uff1d\uff0b\uff0d\uff20]")


@dataclass(frozen=True)
class Row:
    """The cells of one record, by lower-case column name, and the line that complaints should name."""

    line: Line
    cells: Mapping[str, str]

    def text(self, column: str) -> str:
        cell = self.cells.get(column, "")
        return cell[1:] if cell.startswith("'") and _NEEDS_GUARD.match(cell) else cell

    def number(self, column: str, default: float | None = None) -> float:
        """A finite number with a decimal point or comma. `default` stands in for an empty cell or a missing column."""
        cell = self.text(column).strip()
        if not cell and default is not None:
            return default
        try:
            value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").removesuffix("°"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.line.error(f"the {column} must be a number, found {cell!r}")
        return value


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write UTF-8 with the mark that Excel needs. Pass numbers as numbers, already rounded: "-1" is guarded as text."""
    with (
        atomic_path(path) as partial,
        partial.open("w", encoding="utf-8-sig", errors="surrogateescape", newline="") as file,
    ):
        csv.writer(file).writerow(map(_guarded, header))
        # All text is quoted, since a spreadsheet may also split at a semicolon.
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_guarded, row) for row in rows)


def read_csv(path: str | Path, columns: Sequence[str]) -> list[Row]:
    """The non-empty rows below the first one that names all these lower-case `columns`, in any order among others."""
    path = Path(path)
    text = _decoded(path)
    for delimiter in ",;\t":
        records = _records(path, text, delimiter)
        for line, cells in records:
            header = [cell.strip().lower() for cell in cells]
            if set(columns) <= set(header):
                if repeated := [name for name in columns if header.count(name) > 1]:
                    raise line.error(f"two columns are named {repeated[0]}")
                return [_row(header, *record) for record in records]
    raise InputError(f"{path} is not a CSV file with a header row that names {' and '.join(columns)}")


def _guarded(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str | Path) and _NEEDS_GUARD.match(str(cell)) else cell


def _decoded(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from None
    if content.startswith((codecs.BOM_LE, codecs.BOM_BE)):
        return content.decode("utf-16", errors="replace")
    if content.startswith(codecs.BOM_UTF8):
        return content.decode("utf-8-sig", errors="surrogateescape")  # file names need not be UTF-8
    try:
        return content.decode()
    except UnicodeDecodeError:  # Excel's plain "CSV"
        return content.decode("cp1252", errors="replace")


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[Line, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Line(path, reader.line_num, delimiter.join(cells)), cells
    except csv.Error as error:
        raise Line(path, reader.line_num, "").error(f"this is not CSV ({error})") from None


def _row(header: Sequence[str], line: Line, cells: Sequence[str]) -> Row:
    if any(map(str.strip, cells[len(header) :])):
        raise line.error(f"{len(cells)} cells under {len(header)} columns; put quotes around a cell that holds a comma")
    return Row(line, dict(zip(header, cells, strict=False)))
