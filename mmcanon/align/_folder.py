"""The steps from a folder of photos to its poses, report and copies. A step that is done is skipped."""

import pickle
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from rich.progress import Progress

from mmcanon.canon import Canonicalizer, FeatureScorer, Fit, Verdict
from mmcanon.canon._device import usable_device
from mmcanon.canon._leaving_alone import suitable_leave_alone
from mmcanon.canon._pose_file import PoseRow, poses_of, read_poses, write_poses
from mmcanon.canon._verdict import LEAST_PHOTOS
from mmcanon.errors import InputError
from mmcanon.files import atomic_path, identity
from mmcanon.geometry import Pose
from mmcanon.reports import save_alignment_page

from ._cache import open_cache
from ._copies import write_copies
from ._features import fit_features, read_all
from ._findings import gather_findings
from ._photos import photo_names
from ._results import Results, Settings, read_record
from ._scorer_choice import choose_scorer
from ._thumbnails import Thumbnails, make_thumbnails
from ._training import Training
from ._verdict import advice, judge_folder
from ._views import estimate_all, view_size


@dataclass(frozen=True)
class Outcome:
    """What to tell the user. `upright` is what a feature scorer was fitted to: `'photo'` or `'subject'`."""

    results: Results
    count: int
    unreadable: dict[str, str]
    verdict: Verdict
    advice: str
    upright: str | None
    kept_poses: bool


def align_folder(
    settings: Settings,
    out: Path,
    write_images: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
    device: str | None = None,
) -> Outcome:
    """The report and the copies follow `out/poses.csv`, so they take up corrections made there between two runs."""
    progress = Progress(disable=True) if progress is None else progress
    names, source, target = photo_names(settings.source), settings.source.resolve(), usable_device(device)
    # Wrong files are refused before anything is fetched or written.
    anchors = {} if settings.anchors is None else _listed(settings.anchors, names)
    given = None if settings.canonicalizer is None else _loaded(settings.canonicalizer, settings)
    recorded = None if overwrite else read_record(out, overwrite).get("settings", {}).get("scorer")
    settings, scorer, notes = choose_scorer(settings, recorded)
    for note in notes:
        progress.console.print(note, markup=False, highlight=False, soft_wrap=True)
    results = Results(out, settings, overwrite)
    results.require_apart(settings.source, names)
    results.require_ours(write_images)
    with open_cache(results.cache) as (shelf, written):
        size = view_size(scorer if given is None else given.scorer)
        photos = make_thumbnails(source, names, shelf, results.cache, progress, size)
        known = _by_row(anchors, photos)
        # Built ahead of `begin`, so that old results outlive bad options and a failed download.
        ready = _training(settings, photos, target) if overwrite and given is None and scorer is None else None
        results.begin(photos.digest, written)
        kept_poses, fit = results.poses.exists(), None
        if settings.canonicalizer is not None and not results.canonicalizer.exists():
            with atomic_path(results.canonicalizer) as partial:
                shutil.copyfile(settings.canonicalizer, partial)
        elif scorer is not None and not (results.canonicalizer.exists() and kept_poses):
            fit = _fit(scorer.to(target), photos, known, settings, results, progress)
        elif not results.canonicalizer.exists():
            _train(ready or _training(settings, photos, target), settings, results, progress)
        canonicalizer = (given or _loaded(results.canonicalizer, settings)).to(target)
        if not kept_poses:
            _find_poses(canonicalizer, photos, fit, known, results.poses, progress)

        task = progress.add_task("Writing the report", total=None)
        if "check" not in results.record:  # the verdict also weighs poses.csv, which may have been corrected
            results.note(check=asdict(judge_folder(canonicalizer, photos.views, settings)))
        rows, record = _listed(results.poses, photos.names), results.record
        verdict = Verdict(**record["check"])
        findings = gather_findings(source, photos, rows, canonicalizer, record["variances"], verdict)
        to_try = advice(findings.verdict, settings, record.get("upright"))
        save_alignment_page(results.report, findings, to_try)
        progress.update(task, total=1, completed=1)
        results.note(verdict=asdict(findings.verdict))

        unreadable = photos.unreadable
        if write_images:
            results.note(copies=True)
            unreadable = unreadable | write_copies(source, rows, results.copies, written, progress)
        results.note(complete=True, unreadable=unreadable)
    return Outcome(results, len(rows), unreadable, findings.verdict, to_try, record.get("upright"), kept_poses)


def _loaded(file: Path, settings: Settings) -> Canonicalizer:
    canonicalizer = Canonicalizer.load(file, backbone=settings.backbone)
    if settings.centre:
        if not isinstance(canonicalizer.scorer, FeatureScorer):
            raise InputError(
                f"--centre needs a FeatureScorer, and {file} holds a {type(canonicalizer.scorer).__name__}"
            )
        canonicalizer.scorer.locates = True
    return _with_options(canonicalizer, settings)


def _with_options(canonicalizer: Canonicalizer, settings: Settings) -> Canonicalizer:
    for name in ("turns", "min_confidence"):
        if (value := getattr(settings, name)) is not None:
            setattr(canonicalizer, name, value)
    return canonicalizer


def _fit(
    scorer: FeatureScorer,
    photos: Thumbnails,
    known: Mapping[int, PoseRow],
    settings: Settings,
    results: Results,
    progress: Progress,
) -> Fit:
    anchors = {row: anchor.degrees for row, anchor in known.items()}
    canonicalizer, fit = fit_features(scorer, photos.views, settings, anchors, progress)
    variances = [spread.variance for spread in fit.spreads]
    results.note(variances=variances, upright=fit.upright, check=asdict(fit.verdict))
    _with_options(canonicalizer, settings).save(results.canonicalizer)
    return fit


def _find_poses(
    canonicalizer: Canonicalizer,
    photos: Thumbnails,
    fit: Fit | None,
    known: Mapping[int, PoseRow],
    file: Path,
    progress: Progress,
) -> None:
    if isinstance(canonicalizer.scorer, FeatureScorer) and canonicalizer.passes == 1 and not canonicalizer.mirror:
        reading = read_all(canonicalizer.scorer, photos.views, fit, progress)
        if fit is None and canonicalizer.leave_alone > 1 and len(photos.names) >= LEAST_PHOTOS:
            canonicalizer.leave_alone = suitable_leave_alone(reading.logits)  # more of these may be turned
        pose, confidence, _ = canonicalizer.decide(reading)
    else:
        pose, confidence, _ = estimate_all(canonicalizer, photos.views)
    if known:
        rows, anchors, packed = list(known), poses_of(list(known.values())), pose.as_tensor()
        packed[rows], confidence[rows] = pose[rows].replace(angle=anchors.angle, mirror=anchors.mirror).as_tensor(), 1
        pose = Pose.from_tensor(packed)
    write_poses(file, photos.names, pose, confidence.tolist())


def _training(settings: Settings, photos: Thumbnails, device: torch.device) -> Training:
    return Training(photos.views, settings.scorer, settings.seed, settings.epochs, settings.scale, device)


def _train(training: Training, settings: Settings, results: Results, progress: Progress) -> None:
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
    _with_options(training.canonicalizer, settings).save(results.canonicalizer)
    results.training.unlink()


def _listed(file: Path, names: Sequence[str]) -> dict[str, PoseRow]:
    """The file's rows, by the name on disk."""
    spellings = {identity(name): name for name in names} | {name: name for name in names}
    rows = {}
    for row in read_poses(file):
        name = spellings.get(row.path) or spellings.get(identity(row.path))
        if name is None:
            raise row.line.error(f"{row.path} is not one of the readable images")
        rows[name] = row
    return rows


def _by_row(anchors: Mapping[str, PoseRow], photos: Thumbnails) -> dict[int, PoseRow]:
    for name, anchor in anchors.items():
        if name in photos.unreadable:
            raise anchor.line.error(f"{name} {photos.unreadable[name]}")
    return {row: anchors[name] for row, name in enumerate(photos.names) if name in anchors}
