"""One spelling for a path, whichever system wrote it, and one way to list several."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path


def identity(relative_path: str | Path) -> str:
    """The path with composed accents (NFC) and forward slashes."""
    return unicodedata.normalize("NFC", str(relative_path).replace("\\", "/"))


def find_spelling(folder: Path, relative_path: str) -> Path:
    """Join the two, with each accent composed or decomposed as it is on disk. A missing file keeps the NFC form."""
    relative_path = identity(relative_path)
    found = folder / relative_path
    if relative_path.isascii() or found.exists():
        return found
    for part in relative_path.split("/"):
        decomposed = folder / unicodedata.normalize("NFD", part)
        folder = decomposed if decomposed.exists() else folder / part
    return folder


def name_some(things: Sequence[object], most: int = 3) -> str:
    """The first few, and how many more there are."""
    return "; ".join(map(str, things[:most])) + (f"; and {len(things) - most} more" if len(things) > most else "")
