"""Samples as one array of small views, and the cache on disk from which a stopped run carries on."""

import hashlib
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mmcanon.canon.scorers import normalise_for_scorer
from mmcanon.errors import InputError

_DECODER_VERSION = 2  # a new one makes the thumbnails anew
_WRITES_A_COMMIT = 64
_BATCH = 32


class CacheTable:
    """Bytes for each sample's name, with a stamp that says what they were made from."""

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
        if content and self._writes % _WRITES_A_COMMIT == 0:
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
    """The names and (n, size, size, 3) RGB views, which lie on disk, of the readable samples or of some of them.

    `digests` has every readable sample, and changes with what it shows. `unreadable` says what is wrong with the rest.
    """

    names: list[str]
    views: np.ndarray
    digest: str
    digests: dict[str, str]
    unreadable: dict[str, str]


def make_thumbnails(
    made_from: Mapping[str, tuple[object, ...]],
    read: Callable[[list[str]], Iterable[tuple[str, np.ndarray | str]]],
    size: int,
    cache: CacheTable,
    scratch: Path,
) -> Thumbnails:
    """Of these samples, each with the facts whose change makes it anew. Unreadable ones are tried anew on every run.

    `read` takes the names that are not in the cache yet, and yields each with its view or its fault.
    """
    stamps = {name: repr((*facts, size, _DECODER_VERSION)) for name, facts in made_from.items()}
    due, unreadable = [name for name, stamp in stamps.items() if cache.get(name, stamp) is None], {}
    for name, result in read(due):
        if isinstance(result, str):
            unreadable[name] = result
        else:
            cache.put(name, stamps[name], result.tobytes())
    cache.commit()
    readable = [name for name in stamps if name not in unreadable]
    if not readable:
        raise InputError(f"None of the {len(stamps)} images can be read: {due[0]} {unreadable[due[0]]}")

    digest, digests = hashlib.sha256(), {}
    with tempfile.TemporaryFile(dir=scratch) as file:
        for name in readable:
            view = cache.get(name, stamps[name]) or b""
            file.write(view)
            digest.update(os.fsencode(name) + b"\0" + view)
            digests[name] = hashlib.sha256(view).hexdigest()[:16]
        file.flush()
        views = np.memmap(file, np.uint8, "r+", shape=(len(readable), size, size, 3))
    return Thumbnails(readable, views, digest.hexdigest(), digests, unreadable)


def batches(views: np.ndarray, rows: Sequence[int] | np.ndarray | None = None) -> Iterator[Tensor]:
    """These rows of the views, or all, as a scorer takes them."""
    rows = np.arange(len(views)) if rows is None else rows
    for start in range(0, len(rows), _BATCH):
        pixels = torch.tensor(views[rows[start : start + _BATCH]]).permute(0, 3, 1, 2)
        yield normalise_for_scorer(pixels.contiguous() / 255)
