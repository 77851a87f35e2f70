"""What a run has done for each photo, kept on disk so that a stopped run carries on."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from mmcanon.errors import InputError

_FORMAT_VERSION = 1
_WRITES_A_COMMIT = 64


class Shelf:
    """Bytes for each photo's name, with a stamp that says what they were made from."""

    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._database = database
        self._table = f"{name}_v{_FORMAT_VERSION}"
        self._writes = 0
        database.execute(f"CREATE TABLE IF NOT EXISTS {self._table} (name BLOB PRIMARY KEY, stamp BLOB, content BLOB)")

    def get(self, name: str, stamp: str) -> bytes | None:
        query = f"SELECT content FROM {self._table} WHERE name = ? AND stamp = ?"
        found = self._database.execute(query, (os.fsencode(name), os.fsencode(stamp))).fetchone()
        return None if found is None else found[0]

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
def open_cache(folder: Path) -> Iterator[tuple[Shelf, Shelf]]:
    """The shelves of thumbnails and of written copies. No other run can open them meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(folder / "photos.sqlite", timeout=0)) as database:
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            try:
                yield Shelf(database, "thumbnails"), Shelf(database, "copies")
            finally:
                database.commit()
    except sqlite3.DatabaseError as error:
        if "locked" in str(error):
            raise InputError(f"Another mmcanon align is writing to {folder.parent}") from None
        raise InputError(f"Cannot use {folder} ({error}). If it is damaged, delete it and run again") from None


def file_stamp(path: Path, *settings: object) -> str:
    """Changes when the file or a setting does."""
    try:
        status = path.stat()
    except OSError:
        return "missing"
    return repr((str(path), status.st_size, status.st_mtime_ns, *settings))
