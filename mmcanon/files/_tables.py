"""Tables that survive a visit to a spreadsheet."""

import csv
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mmcanon.errors import InputError

from ._text import Line, read_text
from ._writing import write_bytes

_SEPARATORS = ",;\t "
_LINES_ABOVE_HEADER = 100
_UNIT = re.compile(r"\s*[(\[]\s*(px|pixels?|deg|degrees|°)\s*[)\]]", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?\d{1,3}(?P<mark>[ ,.'])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?")
_FORMULA_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/[AV]|###+[,;\t]")
# A spreadsheet's last row of sums, with any empty rows below it.
_TOTAL_ROW = re.compile(r'(?<=[\r\n])"?(Total|TOTAL|Sum|Grand Total):?"?[,;\t][^\r\n]*[\r\n][\s,;]*\Z')
# Text that a spreadsheet would compute gets an apostrophe in front. So does text that looks guarded already, which
# lets the reader take exactly one away.
_NEEDS_GUARD = re.compile(r"'*[=+\-@\s\uff1d\uff0b\uff0d\uff20]")


@dataclass(frozen=True)
class Row:
    """The cells of one record, by column name, and the line that complaints should name."""

    line: Line
    cells: Mapping[str, str]

    def text(self, column: str) -> str:
        return unguarded(self.cells.get(column, ""))

    def number(self, column: str, default: float | None = None) -> float:
        """`default` stands in for an empty cell or a missing column."""
        cell = self.text(column).strip()
        if not cell and default is not None:
            return default
        if (value := as_number(cell)) is None:
            raise self.line.error(f"the {column} must be a number, found {cell[:40]!r}")
        return value


@dataclass(frozen=True)
class Table:
    """The text below a header. `titles` are the columns' headings as written, and `names` those that `Row` knows."""

    path: Path
    separator: str
    titles: list[str]
    names: list[str]
    header_line: int
    body: str

    def column(self, name: str) -> list[str]:
        """Its cells as they are written. This is much quicker than `rows` for a long table."""
        return self._records[1][self.names.index(name) :: len(self.names)]

    def row(self, index: int) -> Row:
        line_numbers, all_cells = self._records
        cells = all_cells[index * len(self.names) : (index + 1) * len(self.names)]
        line = Line(self.path, line_numbers[index], self.separator.join(cells))
        return Row(line, dict(zip(self.names, cells, strict=True)))

    def rows(self) -> list[Row]:
        return [self.row(index) for index in range(len(self._records[0]))]

    @cached_property
    def _records(self) -> tuple[list[int], list[str]]:
        """The line of each row that is neither empty nor a comment, and the cells of all those rows in one list."""
        line_numbers, all_cells = [], []
        width, last = len(self.names), self.header_line
        reader = _reader(self.body, self.separator)
        try:
            for cells in reader:
                first, last = last + 1, self.header_line + reader.line_num
                if not "".join(cells).strip() or (cells[0][:1] == "#" and self._is_comment(cells)):
                    continue
                if len(cells) != width or last > first or not cells[-1].strip():
                    cells = self._fitted(cells, Line(self.path, first, ""))
                line_numbers.append(first)
                all_cells += cells
        except csv.Error as error:
            raise Line(self.path, last + 1, "").error(f"a quote is not closed, or a cell is huge ({error})") from None
        return line_numbers, all_cells

    def _is_comment(self, cells: list[str]) -> bool:
        is_one_text = self.separator == " " or not "".join(cells[1:]).strip()
        return is_one_text and is_comment(self.separator.join(cells))

    def _fitted(self, cells: list[str], line: Line) -> list[str]:
        """One cell for each column, from a row that may be too short, be too long or span several lines."""
        width = len(self.names)
        if any(map(self._holds_rows, cells)):
            raise line.error("a quote opens here and takes in the rows below; close it or remove it")
        filled = [cell for cell in cells if cell.strip()]
        if "".join(cells[width:]).strip() or (self.separator == " " and len(filled) < width):
            advice = "name every column, and put quotes around a cell that holds the separator"
            raise line.error(f"{len(cells)} cells under {width} columns; {advice}")
        return (cells + [""] * width)[:width]

    def _holds_rows(self, cell: str) -> bool:
        later = (line.split(self.separator) for line in cell.splitlines()[1:])
        least = max(len(self.names) - 1, 2)  # a row may lack the cell that has the quote
        return any(len(parts) >= least and any(as_number(part) is not None for part in parts) for parts in later)


def read_csv(path: str | Path, columns: Sequence[str]) -> list[Row]:
    return read_table(Path(path), columns).rows()


def read_table(path: Path, columns: Sequence[str]) -> Table:
    """The table below the first row that names all these lower-case `columns`, in any order among others."""
    table = find_table(path, read_text(path), columns)
    if table is None:
        raise InputError(f"{path} is not a CSV file with a header row that names {' and '.join(columns)}")
    return table


def find_table(path: Path, text: str, columns: Sequence[str], rename: Callable[[str], str] = str) -> Table | None:
    """The separator is the one with which a row names the `columns`. `rename` maps other names to those."""
    for number, line, end in first_lines(text):
        for separator in _SEPARATORS:
            titles = cells_of(_UNIT.sub("", line).removeprefix("#"), separator)
            written = [_plain_name(title) for title in titles]
            names = [name if rename(name) in written else rename(name) for name in written]
            if set(columns) <= set(names):
                if repeated := [name for name in columns if names.count(name) > 1]:
                    raise Line(path, number, line).error(f"two columns are named {repeated[0]}")
                names = [f"{name}:{place}" if name in names[:place] else name for place, name in enumerate(names)]
                return Table(path, separator, titles, names, number, _without_total(text[end:]))
    return None


def first_lines(text: str) -> Iterator[tuple[int, str, int]]:
    """The number, text and end of each line that may still be a header."""
    lines = itertools.islice(re.finditer(r"([^\r\n]*)(?:\r\n?|\n|$)", text), _LINES_ABOVE_HEADER)
    return ((number, line[1], line.end()) for number, line in enumerate(lines, start=1) if line[1].strip())


def is_comment(line: str) -> bool:
    return line.startswith("#") and not _FORMULA_ERROR.match(line)


def cells_of(line: str, separator: str) -> list[str]:
    """Of a header or a first row, of which the start is enough."""
    return next(_reader(line[:10_000].replace("\0", ""), separator), [])


def as_number(cell: str) -> float | None:
    """A finite number as people write it. A lone comma is a decimal comma."""
    try:
        value = float(cell)
    except ValueError:
        value = _localised_number(cell)
    return value if math.isfinite(value) and "_" not in cell else None


def _localised_number(cell: str) -> float:
    text = unicodedata.normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-").removesuffix("°")
    if (grouped := _GROUPED.fullmatch(text)) and (grouped["mark"] in " '" or grouped[2] or grouped[3]):
        text = text.replace(grouped["mark"], "")
    try:
        return math.nan if text.endswith(",") else float(text.replace(",", "."))
    except ValueError:
        return math.nan


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write UTF-8 with the mark that Excel needs. Pass numbers as numbers, already rounded: "-1" is guarded as text."""
    file = io.StringIO()
    csv.writer(file).writerow(map(_guarded, header))
    # All text is quoted, since a spreadsheet may also split at a semicolon.
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_guarded, row) for row in rows)
    write_bytes(path, file.getvalue().encode("utf-8-sig", errors="surrogateescape"))


def csv_cells(cells: Iterable[object]) -> bytes:
    """Part of a row as `write_csv` writes it, for a table that is put together elsewhere."""
    csv.writer(file := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerow(map(_guarded, cells))
    return file.getvalue().removesuffix("\r\n").encode(errors="surrogateescape")


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NEEDS_GUARD.match(cell) else cell


def _without_total(body: str) -> str:
    found = _TOTAL_ROW.search(f"{body}\n", max(len(body) - 10_000, 0))
    return body[: found.start()] if found else body


def _guarded(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str | Path) and _NEEDS_GUARD.match(str(cell)) else cell


def _reader(text: str, separator: str) -> Any:
    lines: Iterable[str] = io.StringIO(text, newline="")
    if separator == " ":  # which stands for any run of spaces and tabs
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _plain_name(title: str) -> str:
    """`'Shift X (px)'` is `'shift_x'`."""
    return re.sub(r"[\s.\-]+", "_", _UNIT.sub("", unicodedata.normalize("NFKC", title)).strip().lower())
