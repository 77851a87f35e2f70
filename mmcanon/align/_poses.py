"""Keeping `poses.csv` complete. Once a sample has had a row, that row is its user's to correct or delete."""

import warnings
from collections.abc import Collection, Mapping
from pathlib import Path

from rich.progress import Progress

from mmcanon.canon import Canonicalizer, Fit, PoseRow, extend_poses, poses_of, read_poses, with_anchors, write_poses
from mmcanon.errors import InputError, InputWarning
from mmcanon.files import name_some, path_key

from ._results import Results
from ._samples import Samples
from ._thumbnails import CacheTable, Thumbnails


def complete_poses(
    canonicalizer: Canonicalizer,
    samples: Samples,
    fit: Fit | None,
    anchors: Mapping[str, PoseRow],
    results: Results,
    posed: CacheTable,
    progress: Progress,
) -> int | None:
    """Find the poses of the samples that are new or show something else now.

    Returns how many those are, or None if there was no file yet.
    """
    file, is_new, thumbnails = results.poses, not results.poses.exists(), samples.thumbnails
    due = list(thumbnails.digests) if is_new else _changed(samples, results, posed)
    if due:
        pose, confidence = samples.find_poses(canonicalizer, due, fit if is_new else None, anchors, results, progress)
        if anchored := [place for place, name in enumerate(due) if name in anchors]:
            pose = with_anchors(pose, anchored, poses_of([anchors[due[place]] for place in anchored]))
            confidence[anchored] = 1
        if not is_new:
            results.earlier.copy(file)
        (write_poses if is_new else extend_poses)(file, due, pose, confidence.tolist(), key=samples.key)
    for name, digest in thumbnails.digests.items():
        if posed.get(name, digest) is None:
            posed.put(name, digest)
    posed.commit()
    results.note(images=thumbnails.digest)
    return None if is_new else len(due)


def current_rows(file: Path, samples: Samples) -> dict[str, PoseRow]:
    rows, others = _rows_by_name(file, samples.key, samples.thumbnails.digests)
    if not rows:
        raise InputError(f"{file} lists none of the readable {samples.plural}, but names such as {others[0].path}")
    if others:
        places = name_some([f"{row.path} in line {row.line.number}" for row in others])
        message = f"Left out (not among the readable {samples.plural}): {places} of {file}"
        warnings.warn(message, InputWarning, stacklevel=2)
    return rows


def read_anchors(file: Path, samples: Samples) -> dict[str, PoseRow]:
    rows, others = _rows_by_name(file, samples.key, samples.names)
    if others:
        raise others[0].line.error(f"{others[0].path} is not one of the readable {samples.plural}")
    return rows


def anchors_by_row(anchors: Mapping[str, PoseRow], thumbnails: Thumbnails) -> dict[int, PoseRow]:
    for name, anchor in anchors.items():
        if name not in thumbnails.digests:
            raise anchor.line.error(f"{name} {thumbnails.unreadable.get(name, 'cannot be read')}")
    return {row: anchors[name] for row, name in enumerate(thumbnails.names) if name in anchors}


def _rows_by_name(file: Path, key: tuple[str, ...], names: Collection[str]) -> tuple[dict[str, PoseRow], list[PoseRow]]:
    """The file's rows by the name as it is spelled on disk, and the rows of other samples."""
    spellings = {path_key(name): name for name in names} | {name: name for name in names}
    rows = read_poses(file, key=key)
    named = [(spellings.get(row.path) or spellings.get(path_key(row.path.strip())), row) for row in rows]
    return {name: row for name, row in named if name}, [row for name, row in named if not name]


def _changed(samples: Samples, results: Results, posed: CacheTable) -> list[str]:
    digests = samples.thumbnails.digests
    if results.record["images"] == samples.thumbnails.digest:
        return []
    # Without the cache, a sample with a row is taken to be the one that the row was written for.
    listed = _rows_by_name(results.poses, samples.key, digests)[0]
    return [
        name
        for name, digest in digests.items()
        if posed.get(name, digest) is None and (posed.get(name) is not None or name not in listed)
    ]
