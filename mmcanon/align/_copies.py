"""Keeping the aligned copies in step with the photos and their poses."""

import json
import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rich.progress import Progress

from mmcanon.errors import InputError, InputWarning
from mmcanon.files import IMAGE_SUFFIXES, EarlierRun, file_digest, name_some, write_bytes, write_text
from mmcanon.geometry import Pose, framed, moves_whole_pixels

from ._copy import aligned_copy
from ._photos import thread_map

_COPIES = "aligned"
_LEDGER = ".align-cache/copies-1.jsonl"  # for each copy: its name, what it was made from, its digest and its flaws


def write_copies(
    source: Path,
    poses: Mapping[str, Pose],
    out: Path,
    *,
    crop: bool = False,
    lossless: bool = False,
    earlier: EarlierRun | None = None,
    progress: Progress | None = None,
) -> dict[str, str]:
    """Bring `out/aligned` up to date with these photos below `source`. Returns why any of them has no copy.

    Only a copy that is as it was written is replaced. Any other file in its place is moved to `earlier`. Warnings name
    each part that a copy lacks, or holds unturned. With `lossless`, a photo that would lose a part gets no copy.
    """
    if lossless:
        _require_quarter_turns(poses, crop)
    earlier, progress = earlier or EarlierRun(out), progress or Progress(disable=True)
    set_copies_aside(out, earlier, keep=poses)
    ledger, faults = _read_ledger(out), {}

    def recipe(name: str) -> list[Any]:
        return [file_digest(source / name), poses[name].as_tensor().tolist(), crop, lossless]

    def is_current(name: str) -> bool:
        return name in ledger and ledger[name]["from"] == recipe(name) and (out / _COPIES / name).exists()

    def write(name: str) -> dict[str, Any]:
        entry = {"name": name, "from": recipe(name)}
        try:
            content, flaws = aligned_copy(source / name, poses[name], crop=crop, lossless=lossless)
        except InputError as error:
            return {"fault": str(error).removeprefix(f"{source / name} ")}
        write_bytes(out / _COPIES / name, content)
        return entry | {"digest": file_digest(out / _COPIES / name), "flaws": flaws}

    due = [name for name, current in zip(poses, thread_map(is_current, list(poses)), strict=True) if not current]
    for name in due:
        if name not in ledger or ledger[name]["digest"] != file_digest(out / _COPIES / name):
            earlier.move(out / _COPIES / name)
    with (out / _LEDGER).open("a", buffering=1) as file:
        entries = progress.track(thread_map(write, due), len(due), description="Writing copies")
        for name, entry in zip(due, entries, strict=True):
            if "fault" in entry:
                faults[name] = entry["fault"]
                earlier.move(out / _COPIES / name)
            else:
                print(json.dumps(entry), file=file)
                ledger[name] = entry
    _name_flaws({name: ledger[name]["flaws"] for name in poses if name not in faults})
    return faults


def set_copies_aside(out: Path, earlier: EarlierRun, *, keep: Collection[str] = ()) -> None:
    """Move the copies that were written to `out` to `earlier`, but for these names. The user's own files stay."""
    ledger, folder = _read_ledger(out), out / _COPIES
    names = list(ledger)
    if not (out / _LEDGER).exists():  # then any image may be a copy
        names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if _is_image(path)]
    earlier.move(*(folder / name for name in names if name not in keep))
    write_text(out / _LEDGER, "".join(json.dumps(entry) + "\n" for name, entry in ledger.items() if name in keep))


def _require_quarter_turns(poses: Mapping[str, Pose], crop: bool) -> None:
    if crop:
        raise InputError("Lossless copies cannot be cropped")
    if others := [name for name, pose in poses.items() if not moves_whole_pixels(framed(pose, (2, 2), "whole"))]:
        raise InputError(f"Lossless copies take only quarter turns, with no shift or scale: see {name_some(others)}")


def _name_flaws(flaws: Mapping[str, list[str]]) -> None:
    """Every photo is named, since its user has no other way to find out."""
    photos = defaultdict(list)
    for name, found in flaws.items():
        for flaw in found:
            photos[flaw].append(name)
    for flaw, names in photos.items():
        warnings.warn(f"{flaw}: {'; '.join(names)}", InputWarning, stacklevel=3)


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()


def _read_ledger(out: Path) -> dict[str, dict[str, Any]]:
    entries = []
    with suppress(FileNotFoundError, ValueError):  # a full disk may have cut the last line off
        for line in (out / _LEDGER).read_text().splitlines():
            entries.append(json.loads(line))
    return {entry["name"]: entry for entry in entries}
