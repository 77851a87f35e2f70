"""Telling whether files are still the same, wherever they lie and whatever their dates say."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

_FILES_READ = 200


def file_digest(path: str | Path) -> str:
    """Empty for a file that is not there."""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16] if Path(path).is_file() else ""


def data_digest(descriptions: Iterable[object], files: Sequence[str | Path]) -> str:
    """Of every sample's description, such as its name and label, and of the content of an even spread of the files."""
    digest = hashlib.sha256()
    for part in (*descriptions, *map(file_digest, files[:: math.ceil(len(files) / _FILES_READ) or 1])):
        digest.update(ascii(part).encode())
    return digest.hexdigest()[:16]
