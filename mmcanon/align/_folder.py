"""The steps from a folder of photos to its poses, report and copies. A step that is done is skipped."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from rich.progress import Progress

from mmcanon.canon import Canonicalizer, PoseRow, Verdict, usable_device
from mmcanon.files import locked_folder, write_bytes
from mmcanon.geometry import Pose
from mmcanon.reports import save_alignment_page

from ._cache import open_cache
from ._copies import set_copies_aside, write_copies
from ._findings import gather_findings
from ._learning import fit_canonicalizer, load_canonicalizer, train_canonicalizer
from ._photos import photo_names
from ._poses import anchors_by_row, complete_poses, current_rows, read_anchors
from ._results import Results, Settings, read_record, require_apart
from ._scorer_choice import choose_scorer
from ._thumbnails import Thumbnails, make_thumbnails
from ._training import Training
from ._verdict import advice, judge_folder
from ._views import view_size


@dataclass(frozen=True)
class Outcome:
    """What to tell the user.

    `upright` is what a feature scorer was fitted to: `'photo'` or `'subject'`. `found` counts the poses of this run.
    """

    results: Results
    count: int
    unreadable: dict[str, str]
    verdict: Verdict
    advice: str
    upright: str | None
    kept_poses: bool
    found: int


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
    anchors = {} if settings.anchors is None else read_anchors(settings.anchors, names)
    canonicalizer = None if settings.canonicalizer is None else load_canonicalizer(settings.canonicalizer, settings)
    require_apart(settings.source, names, out)
    with locked_folder(out):
        recorded = None if overwrite else read_record(out, overwrite).get("settings", {}).get("scorer")
        settings, scorer, notes = choose_scorer(settings, recorded, is_fitted=Results.holds_poses(out))
        for note in notes:
            progress.console.print(note, markup=False, highlight=False, soft_wrap=True)
        results = Results(out, settings, overwrite)
        results.require_ours(write_images)
        if canonicalizer is None and scorer is None and results.canonicalizer.exists() and not overwrite:
            canonicalizer = load_canonicalizer(results.canonicalizer, settings)
        with open_cache(results.cache) as (thumbnails, posed, written):
            size = view_size(scorer if canonicalizer is None else canonicalizer.scorer)
            photos = make_thumbnails(source, names, thumbnails, results.cache, progress, size)
            known, fit, training = anchors_by_row(anchors, photos), None, None
            if canonicalizer is None and scorer is None:
                # Built ahead of `begin`, so that bad options or a failed download leave old results in place.
                training = Training(
                    photos.views, settings.scorer, settings.seed, settings.epochs, settings.scale, target
                )
            results.begin(photos.digest, posed, written)
            kept_poses = results.poses.exists()
            if results.record.get("copies") and not kept_poses:
                set_copies_aside(out, results.earlier)
            if settings.canonicalizer is not None and not results.canonicalizer.exists():
                write_bytes(results.canonicalizer, settings.canonicalizer.read_bytes())
            elif scorer is not None and not Results.holds_poses(out):
                canonicalizer, fit = fit_canonicalizer(scorer.to(target), photos, known, settings, results, progress)
            elif training is not None and not results.canonicalizer.exists():
                canonicalizer = train_canonicalizer(training, settings, results, progress)
            canonicalizer = (canonicalizer or load_canonicalizer(results.canonicalizer, settings)).to(target)
            found = complete_poses(canonicalizer, photos, None if kept_poses else fit, known, results, posed, progress)
            rows, unreadable = current_rows(results.poses, photos.names), photos.unreadable
            verdict, to_try = _report(canonicalizer, photos, rows, settings, results, progress)
            if write_images:
                results.note(copies=True)
                poses = {name: Pose.from_degrees(*row.parts) for name, row in rows.items()}
                unreadable = unreadable | write_copies(source, poses, out, earlier=results.earlier, progress=progress)
            results.note(complete=True, unreadable=unreadable)
    return Outcome(results, len(rows), unreadable, verdict, to_try, results.record.get("upright"), kept_poses, found)


def _report(
    canonicalizer: Canonicalizer,
    photos: Thumbnails,
    rows: Mapping[str, PoseRow],
    settings: Settings,
    results: Results,
    progress: Progress,
) -> tuple[Verdict, str]:
    """Write the report. Returns its verdict, and what to try."""
    task = progress.add_task("Writing the report", total=None)
    if "check" not in results.record:  # the verdict also weighs poses.csv, which may have been corrected
        results.note(check=asdict(judge_folder(canonicalizer, photos.views, settings)))
    record, source = results.record, settings.source.resolve()
    findings = gather_findings(source, photos, rows, canonicalizer, record["variances"], Verdict(**record["check"]))
    to_try = advice(findings.verdict, settings, record.get("upright"))
    save_alignment_page(results.report, findings, to_try)
    progress.update(task, total=1, completed=1)
    results.note(verdict=asdict(findings.verdict))
    return findings.verdict, to_try
