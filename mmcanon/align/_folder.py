"""The steps from a folder of photos to its poses, report and copies. A step that is done is skipped."""

import pickle
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress

from mmcanon.canon import Canonicalizer
from mmcanon.canon._pose_file import PoseRow, read_poses, write_poses
from mmcanon.errors import InputError
from mmcanon.files import atomic_path, identity
from mmcanon.reports import save_alignment_page

from ._cache import open_cache
from ._copies import write_copies
from ._findings import gather_findings
from ._photos import photo_names
from ._results import Results, Settings
from ._thumbnails import Thumbnails, make_thumbnails
from ._training import Training, estimate_all


@dataclass(frozen=True)
class Outcome:
    """What to tell the user. `doubts` are the reasons to think that the poses did not settle."""

    results: Results
    count: int
    unreadable: dict[str, str]
    doubts: list[str]
    kept_poses: bool


def align_folder(
    settings: Settings,
    out: Path,
    write_images: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    """The report and the copies follow `out/poses.csv`, so they take up corrections made there between two runs."""
    progress = Progress(disable=True) if progress is None else progress
    names, source = photo_names(settings.source), settings.source.resolve()
    if settings.canonicalizer is not None:
        Canonicalizer.load(settings.canonicalizer)  # a wrong file is refused before anything is written
    results = Results(out, settings, overwrite)
    results.require_apart(settings.source, names)
    results.require_ours(write_images)
    with open_cache(results.cache) as (shelf, written):
        photos = make_thumbnails(source, names, shelf, results.cache, progress)
        # Built ahead of `begin`, so that old results outlive bad options and a failed download.
        ready = _training(settings, photos.views) if overwrite and settings.canonicalizer is None else None
        results.begin(photos.digest, written)
        if settings.canonicalizer is not None and not results.canonicalizer.exists():
            with atomic_path(results.canonicalizer) as partial:
                shutil.copyfile(settings.canonicalizer, partial)
        elif not results.canonicalizer.exists():
            _train(ready or _training(settings, photos.views), results, progress)
        canonicalizer = Canonicalizer.load(results.canonicalizer).eval()

        task = progress.add_task("Finding poses", total=None)
        kept_poses = results.poses.exists()
        if not kept_poses:
            estimate = estimate_all(canonicalizer, photos.views)
            write_poses(results.poses, photos.names, estimate.pose, estimate.confidence.tolist())
        rows = _listed(results.poses, photos)
        findings = gather_findings(source, photos, rows, canonicalizer, results.record["variances"])
        save_alignment_page(results.report, findings)
        progress.update(task, total=1, completed=1)

        unreadable = photos.unreadable
        if write_images:
            results.note(copies=True)
            unreadable = unreadable | write_copies(source, rows, results.copies, written, progress)
        results.note(complete=True, unreadable=unreadable)
    return Outcome(results, len(rows), unreadable, findings.doubts, kept_poses)


def _training(settings: Settings, views: np.ndarray) -> Training:
    return Training(views, settings.scorer, settings.seed, settings.epochs, settings.scale)


def _train(training: Training, results: Results, progress: Progress) -> None:
    if results.training.exists():
        try:
            training.load_state_dict(torch.load(results.training, map_location="cpu", weights_only=True))
        except (pickle.UnpicklingError, EOFError, KeyError, OSError, RuntimeError):
            raise InputError(f"{results.training} is damaged: delete it to train from the start") from None
    task = progress.add_task("Training", total=training.epochs, completed=training.epoch)
    while training.epoch < training.epochs:
        training.run_epoch()
        with atomic_path(results.training) as partial, partial.open("wb") as file:
            torch.save(training.state_dict(), file)
        progress.advance(task)
    results.note(variances=[spread.variance for spread in training.spreads])
    training.canonicalizer.save(results.canonicalizer)
    results.training.unlink()


def _listed(file: Path, photos: Thumbnails) -> dict[str, PoseRow]:
    """The file's rows, by the name on disk."""
    spellings = {identity(name): name for name in photos.names} | {name: name for name in photos.names}
    rows = {}
    for row in read_poses(file):
        name = spellings.get(row.path) or spellings.get(identity(row.path))
        if name is None:
            raise row.line.error(f"{row.path} is not one of the readable images")
        rows[name] = row
    return rows
