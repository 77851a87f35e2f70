"""What stands for a file on any system and in any place: its name, its digest and its random numbers."""

import hashlib
import math
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

_FILES_READ = 200


def path_key(relative_path: str | Path) -> str:
    """The path with composed accents (NFC) and forward slashes."""
    return unicodedata.normalize("NFC", str(relative_path).replace("\\", "/"))


def find_spelling(folder: Path, relative_path: str) -> Path:
    """Join the two, with each accent composed or decomposed as it is on disk. A missing file keeps the NFC form."""
    relative_path = path_key(relative_path)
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


def file_digest(path: str | Path) -> str:
    """Empty for a file that is not there."""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16] if Path(path).is_file() else ""


def data_digest(descriptions: Iterable[object], files: Sequence[str | Path]) -> str:
    """Of every sample's description, such as its name and label, and of the content of an even spread of the files."""
    digest = hashlib.sha256()
    for part in (*descriptions, *map(file_digest, files[:: math.ceil(len(files) / _FILES_READ) or 1])):
        digest.update(ascii(part).encode())
    return digest.hexdigest()[:16]


def file_generator(path: str | Path, *keys: object) -> np.random.Generator:
    """Seeded by `keys`, the file's name and its folder's name."""
    text = ":".join(map(str, [*keys, *path_key(path).split("/")[-2:]]))
    return np.random.default_rng(int.from_bytes(hashlib.sha256(text.encode(errors="surrogateescape")).digest(), "big"))
