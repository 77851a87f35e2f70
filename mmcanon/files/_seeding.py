"""Random numbers that belong to a file, whatever the order, the worker or the place of the data."""

import hashlib
from pathlib import Path

import numpy as np

from ._paths import identity


def file_generator(path: str | Path, *keys: object) -> np.random.Generator:
    """Seeded by `keys`, the file's name and its folder's name."""
    text = ":".join(map(str, [*keys, *identity(path).split("/")[-2:]]))
    return np.random.default_rng(int.from_bytes(hashlib.sha256(text.encode(errors="surrogateescape")).digest(), "big"))
