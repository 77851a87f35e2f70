"""Text files: whole, as JSON, or as lists with one record a line."""

import codecs
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from mmcanon.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


@dataclass(frozen=True)
class Line:
    """A line that knows where it stands, so that every complaint about it can say so."""

    path: Path
    number: int
    text: str

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.number}"

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}")

    def fields(self, *names: str) -> list[str]:
        """Split at white space into one field for each name. The last field may contain spaces."""
        fields = self.text.split(maxsplit=len(names) - 1)
        if len(fields) != len(names):
            expected = " ".join(f"<{name}>" for name in names)
            raise self.error(f"expected '{expected}', found {self.text!r}")
        return fields

    def integer(self, field: str, name: str) -> int:
        try:
            return int(field)
        except ValueError:
            raise self.error(f"the {name} must be a whole number, found {field!r}") from None


def read_text(path: str | Path) -> str:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from None
    if content.startswith(codecs.BOM_UTF8):  # our stored tables, in which a file name keeps its raw bytes
        return content.decode("utf-8-sig", errors="surrogateescape")
    # With no sample to judge by, the first encoding that fits is taken. Judged, "20°" in UTF-8 would become "20Â°".
    return str(from_bytes(content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best())


def read_lines(path: str | Path) -> list[Line]:
    """The stripped lines that are not blank."""
    stripped = map(str.strip, read_text(path).splitlines())
    return [Line(Path(path), number, line) for number, line in enumerate(stripped, start=1) if line]


def read_json(path: str | Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} is nested too deeply, or holds a number that is too long") from None
