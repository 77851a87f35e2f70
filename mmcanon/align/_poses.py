"""Keeping `poses.csv` complete. Once a photo has had a row, that row is its user's to correct or delete."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from rich.progress import Progress
from torch import Tensor

from mmcanon.canon import (
    LEAST_PHOTOS,
    Canonicalizer,
    FeatureScorer,
    Fit,
    PoseRow,
    SceneScorer,
    extend_poses,
    poses_of,
    read_poses,
    suitable_leave_alone,
    with_anchors,
    write_poses,
)
from mmcanon.errors import InputError, InputWarning
from mmcanon.files import identity, name_some
from mmcanon.geometry import Pose

from ._cache import CacheTable
from ._features import read_all
from ._results import Results
from ._thumbnails import Thumbnails
from ._views import estimate_all


def complete_poses(
    canonicalizer: Canonicalizer,
    photos: Thumbnails,
    fit: Fit | None,
    known: Mapping[int, PoseRow],
    results: Results,
    posed: CacheTable,
    progress: Progress,
) -> int:
    """Find the poses of the photos that are new or show something else now. Returns how many those are."""
    file, is_new = results.poses, not results.poses.exists()
    due = list(range(len(photos.names))) if is_new else _changed(photos, results, posed)
    if due:
        views = photos.views if len(due) == len(photos.names) else photos.views[due]
        anchors = {place: known[row] for place, row in enumerate(due) if row in known}
        pose, confidence = _find_poses(canonicalizer, views, fit, anchors, progress)
        if not is_new:
            results.earlier.copy(file)
        (write_poses if is_new else extend_poses)(file, [photos.names[row] for row in due], pose, confidence.tolist())
    for name, digest in zip(photos.names, photos.digests, strict=True):
        if posed.get(name, digest) is None:
            posed.put(name, digest)
    posed.commit()
    results.note(images=photos.digest)
    return len(due)


def rows_by_name(file: Path, names: Sequence[str]) -> tuple[dict[str, PoseRow], list[PoseRow]]:
    """The file's rows by the name on disk, and the rows of other photos."""
    spellings = {identity(name): name for name in names} | {name: name for name in names}
    named = [(spellings.get(row.path) or spellings.get(identity(row.path.strip())), row) for row in read_poses(file)]
    return {name: row for name, row in named if name}, [row for name, row in named if not name]


def current_rows(file: Path, names: Sequence[str]) -> dict[str, PoseRow]:
    rows, others = rows_by_name(file, names)
    if not rows:
        raise InputError(f"{file} lists none of the readable images, but names such as {others[0].path}")
    if others:
        places = [f"{row.path} in line {row.line.number}" for row in others]
        warnings.warn(f"Left out (no such readable image): {name_some(places)} of {file}", InputWarning, stacklevel=2)
    return rows


def read_anchors(file: Path, names: Sequence[str]) -> dict[str, PoseRow]:
    rows, others = rows_by_name(file, names)
    if others:
        raise others[0].line.error(f"{others[0].path} is not one of the readable images")
    return rows


def anchors_by_row(anchors: Mapping[str, PoseRow], photos: Thumbnails) -> dict[int, PoseRow]:
    for name, anchor in anchors.items():
        if name in photos.unreadable:
            raise anchor.line.error(f"{name} {photos.unreadable[name]}")
    return {row: anchors[name] for row, name in enumerate(photos.names) if name in anchors}


def _changed(photos: Thumbnails, results: Results, posed: CacheTable) -> list[int]:
    if results.record["images"] == photos.digest:
        return []
    # Without the cache, a photo with a row is taken to be the one that the row was written for.
    seen, listed = set(posed.names()), rows_by_name(results.poses, photos.names)[0]
    return [
        row
        for row, (name, digest) in enumerate(zip(photos.names, photos.digests, strict=True))
        if (posed.get(name, digest) is None if name in seen else name not in listed)
    ]


def _find_poses(
    canonicalizer: Canonicalizer, views: np.ndarray, fit: Fit | None, known: Mapping[int, PoseRow], progress: Progress
) -> tuple[Pose, Tensor]:
    is_costly = isinstance(canonicalizer.scorer, FeatureScorer | SceneScorer)
    if is_costly and canonicalizer.passes == 1 and not canonicalizer.mirror:
        reading = read_all(canonicalizer, views, fit, progress)
        if fit is None and canonicalizer.leave_alone > 1 and len(views) >= LEAST_PHOTOS:
            canonicalizer.leave_alone = suitable_leave_alone(reading.logits)  # more of these may be turned
        pose, confidence, _ = canonicalizer.decide(reading)
    else:
        pose, confidence, _ = estimate_all(canonicalizer, views)
    if known:
        pose, confidence[list(known)] = with_anchors(pose, list(known), poses_of(list(known.values()))), 1
    return pose, confidence
