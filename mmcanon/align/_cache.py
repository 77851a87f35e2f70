"""What a run has done for each photo, kept on disk so that a stopped run carries on."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from mmcanon.errors import InputError

_FORMAT_VERSION = 1
_WRITES_A_COMMIT = 64


class CacheTable:
    """Bytes for each photo's name, with a stamp that says what they were made from."""

    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._database = database
        self._table = f"{name}_v{_FORMAT_VERSION}"
        self._writes = 0
        database.execute(f"CREATE TABLE IF NOT EXISTS {self._table} (name BLOB PRIMARY KEY, stamp BLOB, content BLOB)")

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

    def names(self) -> list[str]:
        return [os.fsdecode(name) for (name,) in self._database.execute(f"SELECT name FROM {self._table}")]

    def clear(self) -> None:
        self._database.execute(f"DELETE FROM {self._table}")
        self.commit()


@contextmanager
def open_cache(folder: Path) -> Iterator[tuple[CacheTable, CacheTable, CacheTable]]:
    """The shelves of thumbnails, of the photos that were given a pose, and of written copies."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(folder / "photos.sqlite")) as database:
            try:
                yield CacheTable(database, "thumbnails"), CacheTable(database, "posed"), CacheTable(database, "copies")
            finally:
                database.commit()
    except sqlite3.DatabaseError as error:
        advice = "Check that the disk has room. If the folder is damaged, delete it and run again"
        raise InputError(f"Cannot use {folder} ({error}). {advice}") from None


def file_stamp(path: Path, *settings: object) -> str:
    """Changes when the file or a setting does."""
    try:
        status = path.stat()
    except OSError:
        return "missing"
    return repr((str(path), status.st_size, status.st_mtime_ns, *settings))
