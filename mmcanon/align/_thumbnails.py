"""A folder as one array of small views, which lies on disk."""

import hashlib
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.progress import Progress

from mmcanon.errors import InputError

from ._cache import CacheTable, file_stamp
from ._photos import read_view, thread_map

_DECODER_VERSION = 2  # a new one makes the thumbnails anew


@dataclass(frozen=True)
class Thumbnails:
    """The readable photos' names and views, a digest of all and one of each view, and why the others are unreadable."""

    names: list[str]
    views: np.ndarray
    digest: str
    digests: list[str]
    unreadable: dict[str, str]


def make_thumbnails(
    source: Path, names: Sequence[str], shelf: CacheTable, scratch: Path, progress: Progress, size: int
) -> Thumbnails:
    """Decode the photos that are not on the shelf yet. Unreadable ones are tried anew on every run."""
    stamps = {name: file_stamp(source / name, size, _DECODER_VERSION) for name in names}
    due = [name for name in names if shelf.get(name, stamps[name]) is None]
    unreadable = {}
    results = thread_map(lambda name: _view_or_fault(source / name, size), due)
    for name, result in zip(due, progress.track(results, len(due), description="Reading"), strict=True):
        if isinstance(result, str):
            unreadable[name] = result
        else:
            shelf.put(name, stamps[name], result)
    shelf.commit()
    readable = [name for name in names if name not in unreadable]
    if not readable:
        raise InputError(f"None of the {len(names)} images in {source} can be read: {due[0]} {unreadable[due[0]]}")

    digest, digests = hashlib.sha256(), []
    with tempfile.TemporaryFile(dir=scratch) as file:
        for name in readable:
            view = shelf.get(name, stamps[name]) or b""
            file.write(view)
            digest.update(os.fsencode(name) + b"\0" + view)
            digests.append(hashlib.sha256(view).hexdigest()[:16])
        file.flush()
        views = np.memmap(file, np.uint8, "r+", shape=(len(readable), size, size, 3))
    return Thumbnails(readable, views, digest.hexdigest(), digests, unreadable)


def _view_or_fault(path: Path, size: int) -> bytes | str:
    try:
        return read_view(path, size).tobytes()
    except InputError as error:
        return str(error).removeprefix(f"{path} ")
