"""Keeping the aligned copies in step with the photos and their poses."""

from collections.abc import Mapping
from pathlib import Path

from rich.progress import Progress

from mmcanon.canon import PoseRow
from mmcanon.errors import InputError
from mmcanon.files import file_digest, image_fault, write_bytes
from mmcanon.geometry import Pose

from ._cache import CacheTable, file_stamp
from ._copy import aligned_copy
from ._photos import thread_map
from ._results import Results


def write_copies(
    source: Path, rows: Mapping[str, PoseRow], results: Results, written: CacheTable, progress: Progress
) -> dict[str, str]:
    """Write the copies that are missing, or whose photo or pose has changed. Returns why any cannot be read.

    The shelf holds each copy's digest, so that one which was edited since is moved aside and not overwritten.
    """
    folder, stamps = results.copies, {name: file_stamp(source / name, *_stamped(row)) for name, row in rows.items()}
    due = [name for name in rows if not _is_current(folder / name, written.get(name, stamps[name]))]
    results.earlier.move(*(folder / name for name in due if file_digest(folder / name).encode() != written.get(name)))

    def write(name: str) -> str | None:
        try:
            write_copy(source / name, Pose.from_degrees(*rows[name].parts), folder / name)
        except InputError as error:
            return str(error).removeprefix(f"{source / name} ")
        return None

    faults = {}
    outcomes = progress.track(thread_map(write, due), len(due), description="Writing copies")
    for name, fault in zip(due, outcomes, strict=True):
        if fault:
            faults[name] = fault
        else:
            written.put(name, stamps[name], file_digest(folder / name).encode())
    return faults


def write_copy(original: Path, pose: Pose, target: Path) -> None:
    write_bytes(target, aligned_copy(original, pose))


def _is_current(copy: Path, digest: bytes | None) -> bool:
    """A cache of version 0.1 has empty digests, and may list a copy that a full disk cut off."""
    return digest is not None and copy.exists() and (bool(digest) or image_fault(copy) is None)


def _stamped(row: PoseRow) -> tuple[object, ...]:
    """Shift and mirror count only if they are used, so that the copies of version 0.1 stay valid."""
    return row.parts if any(row.shift) or row.mirror else row.parts[:2]
