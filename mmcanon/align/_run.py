"""The steps from samples to their poses, report and copies. A step that is done is skipped."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
from rich.progress import Progress

from mmcanon.canon import (
    Canonicalizer,
    Fit,
    PoseRow,
    Scorer,
    Verdict,
    key_cells,
    poses_of,
    require_any_angle,
    usable_device,
)
from mmcanon.errors import InputError
from mmcanon.files import IMAGE_SUFFIXES, file_digest, locked_folder, write_bytes

from ._canonicalizer import advice, judge_given, load_canonicalizer, new_scorer
from ._copies import set_copies_aside
from ._labels import write_labels
from ._poses import anchors_by_row, complete_poses, current_rows, read_anchors
from ._report import write_report
from ._results import Results, Settings, read_record
from ._samples import Copying, Faults, PhotoBoxes, Photos, Samples
from ._student import fit_with_student
from ._thumbnails import open_cache
from ._video import VideoBoxes


@dataclass(frozen=True)
class Outcome:
    """What to tell the user. `found` counts the poses of this run, and is None if it wrote them all."""

    results: Results
    plural: str
    count: int
    moved: int
    found: int | None
    unreadable: dict[str, str]
    verdict: Verdict
    advice: str
    remark: str


def align(
    settings: Settings,
    out: Path,
    progress: Progress,
    *,
    copying: Copying | None = None,
    accept: bool = False,
    overwrite: bool = False,
    device: str | None = None,
) -> Outcome:
    """All that is written follows `out/poses.csv`, and so takes up corrections made there between two runs.

    `accept` writes copies and oriented boxes even if the verdict is that no common pose was found.
    """
    # Wrong files are refused before anything is fetched or written.
    samples, target = _samples(settings.source, settings.boxes, accept), usable_device(device)
    anchors = {} if settings.anchors is None else read_anchors(settings.anchors, samples)
    canonicalizer = None if settings.canonicalizer is None else load_canonicalizer(settings.canonicalizer, settings)
    if canonicalizer is not None and isinstance(samples, VideoBoxes):
        require_any_angle(canonicalizer)
    samples.check(out, copying)
    with locked_folder(out):
        results = Results(out, settings, overwrite)
        results.require_ours(copying is not None)
        settings = results.settings
        if results.canonicalizer.exists() and not overwrite:
            # A run keeps to the canonicalizer that it began with, even if a later release has another 'everyday'.
            if canonicalizer is None or file_digest(results.canonicalizer) != file_digest(settings.canonicalizer or ""):
                canonicalizer = load_canonicalizer(results.canonicalizer, settings)
            size = results.record.get("view_size", canonicalizer.scorer.view_size)  # a student's own is smaller
        else:
            scorer = new_scorer(settings) if canonicalizer is None else canonicalizer.scorer
            size = scorer.view_size

        with open_cache(results.cache) as (thumbnails, posed):
            samples.read(size, thumbnails, results.cache, anchors, progress)
            known, fit = anchors_by_row(anchors, samples.thumbnails), None
            results.begin(samples.thumbnails.digest, posed)
            results.note(view_size=size)
            if canonicalizer is None and results.canonicalizer.exists():  # an unfinished run under --overwrite
                canonicalizer = load_canonicalizer(results.canonicalizer, settings)
            if canonicalizer is None:
                canonicalizer, fit = _fit(scorer.to(target), samples, known, results, progress)
            elif settings.canonicalizer is not None and not results.canonicalizer.exists():
                write_bytes(results.canonicalizer, settings.canonicalizer.read_bytes())
            found = complete_poses(canonicalizer.to(target), samples, fit, anchors, results, posed, progress)
        if not results.canonicalizer.exists():
            canonicalizer.save(results.canonicalizer)
        if _needs_verdict(results, 0 if found is None else found / len(samples.thumbnails.digests)):
            results.note(verdict=asdict(judge_given(canonicalizer, samples.thumbnails.views, settings)))

        rows, verdict = current_rows(results.poses, samples), Verdict(**results.record["verdict"])
        to_try = advice(verdict, canonicalizer.scorer, results.record.get("upright"), settings)
        if verdict.found is False and found and settings.canonicalizer is None:
            to_try += f" The scorer was fitted before the {samples.plural} changed: --overwrite fits it again."
        keys = samples.key, partial(key_cells, samples.key)
        write_report(
            results,
            samples.thumbnails,
            rows,
            canonicalizer,
            to_try,
            progress,
            anchors=anchors,
            keys=keys,
            pictures=samples.pictures(),
        )
        samples.write_preview(rows, results, progress)
        faults: Faults = {}
        remark, is_usable = "", verdict.found is not False or accept
        if is_usable:
            samples.write_boxes(rows, results, progress)
        if is_usable and copying is not None:
            results.note(copies=True)
            faults, remark = samples.write_copies(rows, copying, results, progress)
        elif results.record["copies"]:
            set_copies_aside(out, results.earlier, keep=samples.copy_names(rows))
            if (results.earlier.path / results.copies.name).exists():  # labels stay as long as all their copies do
                write_labels(None, settings.source, {}, out, earlier=results.earlier)
        unreadable = samples.thumbnails.unreadable | faults
        results.finish(unreadable)
    moved = int(poses_of(list(rows.values())).differs(degrees=0.005).sum())
    return Outcome(results, samples.plural, len(rows), moved, found, unreadable, verdict, to_try, remark)


def views_of_run(folder: Path, progress: Progress) -> tuple[np.ndarray, dict[int, PoseRow]]:
    """The square views of a finished run's samples, and by their index, the rows that `poses.csv` now has for them."""
    record = read_record(folder, overwrite=False)
    source, boxes = (record["settings"][name] for name in ("source", "boxes"))
    samples = _samples(Path(source), boxes and Path(boxes), accept=True)
    with locked_folder(folder):
        results = Results(folder, Settings(Path(source)), overwrite=False)
        size = record.get("view_size") or Canonicalizer.load(results.canonicalizer).scorer.view_size
        with open_cache(results.cache) as (thumbnails, _):
            samples.read(size, thumbnails, results.cache, (), progress)
    rows = current_rows(results.poses, samples)
    return samples.thumbnails.views, {
        place: rows[name] for place, name in enumerate(samples.thumbnails.names) if name in rows
    }


def is_video(source: Path) -> bool:
    return source.is_file() and source.suffix.lower() not in IMAGE_SUFFIXES


def _samples(source: Path, boxes: Path | None, accept: bool) -> Samples:
    if boxes is not None and not source.exists():
        raise InputError(f"There is no video or folder {source}")
    if not is_video(source):
        return Photos(source) if boxes is None else PhotoBoxes(source, boxes)
    if boxes is None:
        raise InputError(f"{source} is not a folder. If it is a video, give its subjects' boxes with --boxes")
    return VideoBoxes(source, boxes, accept=accept)


def _needs_verdict(results: Results, new_share: float) -> bool:
    """The old one says nothing about a set that is mostly new. A fit that has failed stays failed."""
    if "verdict" not in results.record:
        return True
    has_failed_fit = results.settings.canonicalizer is None and results.record["verdict"]["found"] is False
    return new_share > 0.5 and not has_failed_fit


def _fit(
    scorer: Scorer, samples: Samples, known: Mapping[int, PoseRow], results: Results, progress: Progress
) -> tuple[Canonicalizer, Fit]:
    settings, count = results.settings.for_fitting(), samples.passes()
    canonicalizer, fit, student = fit_with_student(
        scorer,
        samples.thumbnails.views,
        known,
        settings,
        results.fitting,
        progress,
        count=count,
        adjust=lambda fit: fit if known else samples.adjust(fit),
    )
    variances = [spread.variance for spread in fit.spreads]
    results.note(
        upright=fit.upright, reason=fit.reason, verdict=asdict(fit.verdict), variances=variances, student=student
    )
    # A fit that has read every photo knows the poses better than its canonicalizer does, so they are stored first.
    if len(fit.rows) < count:
        canonicalizer.save(results.canonicalizer)
    return canonicalizer, fit
