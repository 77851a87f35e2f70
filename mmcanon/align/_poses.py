"""Keeping `poses.csv` complete. Once a photo has had a row, that row is its user's to correct or delete."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress
from torch import Tensor

from mmcanon.canon import Canonicalizer, Fit, PoseRow, extend_poses, poses_of, read_poses, with_anchors, write_poses
from mmcanon.errors import InputError, InputWarning
from mmcanon.files import name_some, path_key
from mmcanon.geometry import Pose

from ._results import Results
from ._thumbnails import CacheTable, Thumbnails, batches


def complete_poses(
    canonicalizer: Canonicalizer,
    photos: Thumbnails,
    fit: Fit | None,
    known: Mapping[int, PoseRow],
    results: Results,
    posed: CacheTable,
    progress: Progress,
) -> int | None:
    """Find the poses of the photos that are new or show something else now.

    Returns how many those are, or None if there was no file yet.
    """
    file, is_new = results.poses, not results.poses.exists()
    due = list(range(len(photos.names))) if is_new else _changed(photos, results, posed)
    if due:
        pose, confidence = _find_poses(
            canonicalizer, results.settings.source, photos, due, fit if is_new else None, progress
        )
        if anchored := [place for place, row in enumerate(due) if row in known]:
            pose = with_anchors(pose, anchored, poses_of([known[due[place]] for place in anchored]))
            confidence[anchored] = 1
        if not is_new:
            results.earlier.copy(file)
        (write_poses if is_new else extend_poses)(file, [photos.names[row] for row in due], pose, confidence.tolist())
    for name, digest in zip(photos.names, photos.digests, strict=True):
        if posed.get(name, digest) is None:
            posed.put(name, digest)
    posed.commit()
    results.note(images=photos.digest)
    return None if is_new else len(due)


def rows_by_name(file: Path, names: Sequence[str]) -> tuple[dict[str, PoseRow], list[PoseRow]]:
    """The file's rows by the name on disk, and the rows of other photos."""
    spellings = {path_key(name): name for name in names} | {name: name for name in names}
    named = [(spellings.get(row.path) or spellings.get(path_key(row.path.strip())), row) for row in read_poses(file)]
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
    listed = rows_by_name(results.poses, photos.names)[0]
    return [
        row
        for row, (name, digest) in enumerate(zip(photos.names, photos.digests, strict=True))
        if posed.get(name, digest) is None and (posed.get(name) is not None or name not in listed)
    ]


def _find_poses(
    canonicalizer: Canonicalizer,
    source: Path,
    photos: Thumbnails,
    rows: Sequence[int],
    fit: Fit | None,
    progress: Progress,
) -> tuple[Pose, Tensor]:
    """The photos that `fit` has read are not read again."""
    done, estimates = np.arange(0), []
    if fit is not None and fit.reading is not None:
        done, estimates = fit.rows.numpy(), [canonicalizer.decide(fit.reading)]
    due, task = np.setdiff1d(rows, done), progress.add_task("Finding poses", total=len(rows), completed=len(done))
    for batch in batches(photos.views, due):
        estimates.append(canonicalizer.estimate_all([batch]))
        progress.advance(task, len(batch))
    order = torch.from_numpy(np.concatenate([done, due]).argsort())
    poses, confidences, _ = zip(*estimates, strict=True)
    return Pose.cat(poses)[order], torch.cat(confidences)[order]
