"""The steps from a folder of photos to its poses, report and copies. A step that is done is skipped."""

from dataclasses import asdict, dataclass
from pathlib import Path

from rich.progress import Progress

from mmcanon.canon import Verdict, poses_of, usable_device
from mmcanon.files import locked_folder, write_bytes
from mmcanon.geometry import Pose

from ._canonicalizer import advice, fit_canonicalizer, judge_given, load_canonicalizer, new_scorer
from ._copies import set_copies_aside, write_copies
from ._photos import photo_names
from ._poses import anchors_by_row, complete_poses, current_rows, read_anchors
from ._report import write_report
from ._results import Results, Settings, require_apart
from ._thumbnails import make_thumbnails, open_cache


@dataclass(frozen=True)
class Copying:
    """How to write the copies. `accept` writes them even if the verdict is that no common pose was found."""

    crop: bool = False
    lossless: bool = False
    accept: bool = False


@dataclass(frozen=True)
class Outcome:
    """What to tell the user. `found` counts the poses of this run, and is None if it wrote them all."""

    results: Results
    count: int
    moved: int
    found: int | None
    unreadable: dict[str, str]
    verdict: Verdict
    advice: str


def align_folder(
    settings: Settings,
    out: Path,
    progress: Progress,
    *,
    copying: Copying | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> Outcome:
    """The report and the copies follow `out/poses.csv`, so they take up corrections made there between two runs."""
    # Wrong files are refused before anything is fetched or written.
    names, source, target = photo_names(settings.source), settings.source.resolve(), usable_device(device)
    anchors = {} if settings.anchors is None else read_anchors(settings.anchors, names)
    canonicalizer = None if settings.canonicalizer is None else load_canonicalizer(settings.canonicalizer, settings)
    require_apart(settings.source, names, out)
    with locked_folder(out):
        results = Results(out, settings, overwrite)
        results.require_ours(copying is not None)
        settings = results.settings
        if canonicalizer is None and results.canonicalizer.exists() and not overwrite:
            canonicalizer = load_canonicalizer(results.canonicalizer, settings)
        scorer = new_scorer(settings) if canonicalizer is None else canonicalizer.scorer

        with open_cache(results.cache) as (thumbnails, posed):
            photos = make_thumbnails(source, names, scorer.view_size, thumbnails, results.cache, progress)
            known, fit = anchors_by_row(anchors, photos), None
            results.begin(photos.digest, posed)
            if canonicalizer is None and results.canonicalizer.exists():  # an unfinished run under --overwrite
                canonicalizer = load_canonicalizer(results.canonicalizer, settings)
            if canonicalizer is None:
                fit = fit_canonicalizer(scorer.to(target), photos.views, known, settings, results.fitting, progress)
                variances = [spread.variance for spread in fit.spreads]
                results.note(upright=fit.upright, reason=fit.reason, verdict=asdict(fit.verdict), variances=variances)
                canonicalizer = fit.canonicalizer
            found = complete_poses(canonicalizer.to(target), photos, fit, known, results, posed, progress)

        # The canonicalizer is stored after the poses, since a fit knows them better than it does.
        if fit is not None:
            canonicalizer.save(results.canonicalizer)
        elif settings.canonicalizer is not None and not results.canonicalizer.exists():
            write_bytes(results.canonicalizer, settings.canonicalizer.read_bytes())
        if "verdict" not in results.record:
            results.note(verdict=asdict(judge_given(canonicalizer, photos.views)))

        rows, verdict = current_rows(results.poses, photos.names), Verdict(**results.record["verdict"])
        to_try = advice(verdict, scorer, results.record.get("upright"), settings)
        write_report(results, photos, rows, canonicalizer, to_try, progress, anchors=anchors)
        unreadable = photos.unreadable
        if copying is not None and (verdict.found is not False or copying.accept):
            results.note(copies=True)
            poses = {name: Pose.from_degrees(*row.parts) for name, row in rows.items()}
            unreadable = unreadable | write_copies(
                source,
                poses,
                out,
                crop=copying.crop,
                lossless=copying.lossless,
                earlier=results.earlier,
                progress=progress,
            )
        elif results.record["copies"]:
            set_copies_aside(out, results.earlier, keep=rows)
        results.finish(unreadable)
    moved = int(poses_of(list(rows.values())).differs(degrees=0.005).sum())
    return Outcome(results, len(rows), moved, found, unreadable, verdict, to_try)
