"""Writes that lose nothing: each leaves the old file or the whole new one, and earlier results are put aside."""

import errno
import hashlib
import io
import itertools
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from PIL import Image

from mmcanon.errors import InputError

EARLIER_RUNS = "earlier-runs"

_NO_LOCKS = (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)  # from NFS without its lock service, and from SMB


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Make the output folder, and refuse it to every other run until the block ends."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the output needs a folder")
    is_new = not folder.exists()
    try:
        with _locked(folder / ".mmcanon.lock", folder):
            yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # only if nothing was written


@contextmanager
def atomic_path(target: str | Path) -> Iterator[Path]:
    """Yield a hidden path beside `target`, with its suffix, and rename it into place if the block succeeds."""
    target = Path(target)
    # A fixed name, so that the next attempt replaces what a killed one left.
    stem = os.fsencode(target.stem)
    short = target.stem if len(stem) < 200 else hashlib.sha256(stem).hexdigest()  # names end at 255 bytes
    partial = target.with_name(f".{short}.partial{target.suffix}")
    with _locked(partial.with_name(f"{partial.name}.lock"), target):
        try:
            yield partial
            with partial.open("rb+", buffering=0) as written:
                # Some libraries ignore a last write that a full disk cut short. One more byte brings that out.
                size = written.seek(0, os.SEEK_END)
                written.write(b"\0")
                written.truncate(size)
                os.fsync(written.fileno())
            partial.replace(target)
        except OSError as error:
            if error.errno and not error.filename:
                error.filename = str(target)
            raise
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def atomic_file(target: str | Path) -> Iterator[io.BytesIO]:
    """A file in memory for an encoder such as `torch.save`, which would hide a full disk behind its own error."""
    yield (file := io.BytesIO())
    write_bytes(target, file.getbuffer())


def write_bytes(target: str | Path, content: bytes | memoryview) -> None:
    with atomic_path(target) as partial:
        partial.write_bytes(content)


def write_text(target: str | Path, text: str) -> None:
    write_bytes(target, text.encode())


def write_json(target: str | Path, content: object) -> None:
    text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    # A file name that is not UTF-8 holds lone surrogates, whose Python escapes are JSON's too.
    write_bytes(target, text.encode(errors="backslashreplace"))


def write_image(target: str | Path, image: Image.Image, kind: str | None = None, **options: Any) -> None:
    """In Pillow's format `kind`, or in the one that the suffix names. `options` are that format's."""
    known = Image.registered_extensions()  # which also loads the writers
    kind = kind or known.get(Path(target).suffix.lower())
    if kind is None or kind not in Image.SAVE:
        raise InputError(f"{target} must end in an image format's suffix, such as .png or .jpg")
    with atomic_file(target) as file:
        image.save(file, kind, **options)


@contextmanager
def _locked(lock_file: Path, subject: Path) -> Iterator[None]:
    """The system frees the lock when its process dies, so a killed run leaves nothing to clear away."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(lock_file, timeout=0))
        except Timeout:
            raise InputError(f"Another mmcanon run is writing to {subject}: wait for it, or write elsewhere") from None
        except NotImplementedError:  # older filelock's word for a file system without locks
            pass
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
        try:
            yield
        finally:
            with suppress(OSError):
                lock_file.unlink()


class EarlierRun:
    """A new, numbered folder below `folder/earlier-runs/`. It is made when the first file is put there."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def path(self) -> Path:
        places = (self._folder / EARLIER_RUNS / str(number) for number in itertools.count(1))
        return next(place for place in places if not place.exists())

    @property
    def note(self) -> str:
        """What to tell the user, which is nothing if no file was put aside."""
        return f"The files that this run replaces are kept in {self.path}" if self.path.exists() else ""

    def move(self, *paths: Path) -> None:
        """Those of these files and folders that exist. Each keeps its place relative to the output folder."""
        for path in filter(os.path.lexists, paths):
            shutil.move(path, self._place_of(path))

    def copy(self, file: Path) -> None:
        """For a file that the new run still needs."""
        shutil.copy2(file, self._place_of(file))

    def _place_of(self, path: Path) -> Path:
        place = self.path / path.relative_to(self._folder)
        place.parent.mkdir(parents=True, exist_ok=True)
        return place
