"""Writes that leave either the old file or the whole new one."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(target: str | Path) -> Iterator[Path]:
    """Yield a hidden path beside `target`, with its suffix, and rename it into place if the block succeeds."""
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    # A fixed name, so that the next attempt replaces what a killed one left.
    stem = os.fsencode(target.stem)
    short = target.stem if len(stem) < 200 else hashlib.sha256(stem).hexdigest()  # names end at 255 bytes
    partial = target.with_name(f".{short}.partial{target.suffix}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_text(target: str | Path, text: str) -> None:
    with atomic_path(target) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(target: str | Path, content: object) -> None:
    text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    # A file name that is not UTF-8 holds lone surrogates, whose Python escapes are JSON's too.
    write_text(target, text.encode(errors="backslashreplace").decode())
