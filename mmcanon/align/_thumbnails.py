"""A folder as one array of small views, and the cache on disk from which a stopped run carries on."""

import hashlib
import os
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress
from torch import Tensor

from mmcanon.canon.scorers import normalise_for_scorer
from mmcanon.errors import InputError

from ._photos import read_view, thread_map

_DECODER_VERSION = 2  # a new one makes the thumbnails anew
_WRITES_A_COMMIT = 64
_BATCH = 32


class CacheTable:
    """Bytes for each photo's name, with a stamp that says what they were made from."""

    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._database, self._table, self._writes = database, name, 0
        database.execute(f"CREATE TABLE IF NOT EXISTS {name} (name BLOB PRIMARY KEY, stamp BLOB, content BLOB)")

    def get(self, name: str, stamp: str | None = None) -> bytes | None:
        """With a `stamp`, only what was made from that."""
        query = f"SELECT stamp, content FROM {self._table} WHERE name = ?"
        found = self._database.execute(query, (os.fsencode(name),)).fetchone()
        return found[1] if found and stamp in (None, os.fsdecode(found[0])) else None

    def put(self, name: str, stamp: str, content: bytes = b"") -> None:
        # Bytes, because SQLite's text must be UTF-8 and a file name need not be.
        values = os.fsencode(name), os.fsencode(stamp), content
        self._database.execute(f"REPLACE INTO {self._table} VALUES (?, ?, ?)", values)
        self._writes += 1
        if self._writes % _WRITES_A_COMMIT == 0:
            self.commit()

    def commit(self) -> None:
        self._database.commit()

    def clear(self) -> None:
        self._database.execute(f"DELETE FROM {self._table}")
        self.commit()


@contextmanager
def open_cache(folder: Path) -> Iterator[tuple[CacheTable, CacheTable]]:
    """The tables of thumbnails, and of the photos that were given a pose."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(folder / "photos.sqlite")) as database:
            try:
                yield CacheTable(database, "thumbnails_v1"), CacheTable(database, "posed_v1")
            finally:
                database.commit()
    except sqlite3.DatabaseError as error:
        advice = "Check that the disk has room. If the folder is damaged, delete it and run again"
        raise InputError(f"Cannot use {folder} ({error}). {advice}") from None


@dataclass(frozen=True)
class Thumbnails:
    """The readable photos' names and (n, size, size, 3) RGB views, which lie on disk.

    Also a digest of all and one of each view, and why the other photos are unreadable.
    """

    names: list[str]
    views: np.ndarray
    digest: str
    digests: list[str]
    unreadable: dict[str, str]


def make_thumbnails(
    source: Path, names: Sequence[str], size: int, cache: CacheTable, scratch: Path, progress: Progress
) -> Thumbnails:
    """Decode the photos that are not in the cache yet. Unreadable ones are tried anew on every run."""
    stamps = {name: _stamp(source / name, size) for name in names}
    due = [name for name in names if cache.get(name, stamps[name]) is None]
    unreadable = {}
    results = thread_map(lambda name: _view_or_fault(source / name, size), due)
    for name, result in zip(due, progress.track(results, len(due), description="Reading"), strict=True):
        if isinstance(result, str):
            unreadable[name] = result
        else:
            cache.put(name, stamps[name], result)
    cache.commit()
    readable = [name for name in names if name not in unreadable]
    if not readable:
        raise InputError(f"None of the {len(names)} images in {source} can be read: {due[0]} {unreadable[due[0]]}")

    digest, digests = hashlib.sha256(), []
    with tempfile.TemporaryFile(dir=scratch) as file:
        for name in readable:
            view = cache.get(name, stamps[name]) or b""
            file.write(view)
            digest.update(os.fsencode(name) + b"\0" + view)
            digests.append(hashlib.sha256(view).hexdigest()[:16])
        file.flush()
        views = np.memmap(file, np.uint8, "r+", shape=(len(readable), size, size, 3))
    return Thumbnails(readable, views, digest.hexdigest(), digests, unreadable)


def batches(views: np.ndarray, rows: Sequence[int] | np.ndarray | None = None) -> Iterator[Tensor]:
    """These rows of the views, or all, as a scorer takes them."""
    rows = np.arange(len(views)) if rows is None else rows
    for start in range(0, len(rows), _BATCH):
        pixels = torch.tensor(views[rows[start : start + _BATCH]]).permute(0, 3, 1, 2)
        yield normalise_for_scorer(pixels.contiguous() / 255)


def _stamp(path: Path, size: int) -> str:
    """It changes with the file, even if the file keeps its date."""
    try:
        status = path.stat()
    except OSError:
        return "missing"
    return repr((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns, size, _DECODER_VERSION))


def _view_or_fault(path: Path, size: int) -> bytes | str:
    try:
        return read_view(path, size).tobytes()
    except InputError as error:
        return str(error).removeprefix(f"{path} ")
