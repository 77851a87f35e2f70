"""Text lists with one record a line."""

import codecs
from dataclasses import dataclass
from pathlib import Path

from mmcanon.errors import InputError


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


def read_lines(path: str | Path, keep_tabs: bool = False) -> list[Line]:
    """The stripped, non-blank lines of a UTF-8 or UTF-16 file with any line ends. Leading tabs can be kept."""
    path = Path(path)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from None
    try:
        text = content.decode("utf-16" if content[:2] in (codecs.BOM_LE, codecs.BOM_BE) else "utf-8-sig")
    except UnicodeDecodeError as error:
        number = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {number}: this is not UTF-8 text; save the file as UTF-8") from None
    stripped = (line.rstrip().lstrip(" " if keep_tabs else None) for line in text.splitlines())
    return [Line(path, number, line) for number, line in enumerate(stripped, start=1) if line]
