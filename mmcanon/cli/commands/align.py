"""Find how each photo, or each subject in a box, is turned, without labels or a config, and report on it."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from mmcanon.errors import InputError

if TYPE_CHECKING:
    from mmcanon.align import Outcome, Settings

_NAMED = 20
_TRAINING_OPTIONS = ("scorer", "scale", "epochs", "seed", "upright", "anchors")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", type=Path, metavar="SRC", help="a folder of images, of up to 100 megapixels each, or a video"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="give it again to resume, or to take in new photos"
    )
    parser.add_argument(
        "--write-images", action="store_true", help="also write aligned copies or crops, to DIR/aligned"
    )
    parser.add_argument("--crop", action="store_true", help="write copies, and cut the black wedges off them")
    parser.add_argument("--lossless", action="store_true", help="write copies that lose nothing, by quarter turns only")
    parser.add_argument(
        "--boxes", type=Path, metavar="PATH", help="find a pose for each of these COCO, YOLO or MOT boxes"
    )
    parser.add_argument("--clips", action="store_true", help="write an upright clip of each track in a video")
    parser.add_argument(
        "--labels", type=Path, metavar="PATH", help="write copies, and move these COCO or YOLO labels with them"
    )
    parser.add_argument("--no-labels", action="store_true", help="write copies even if that leaves labels behind")
    parser.add_argument("--accept", action="store_true", help="use the poses even if the check of them fails")
    parser.add_argument(
        "--level", action="store_true", help="also remove a slant of up to 45 degrees, by default with 'everyday'"
    )
    parser.add_argument(
        "--canonicalizer",
        metavar="NAME|FILE",
        help="train nothing, and apply the ready-made 'everyday', or an earlier run's file or DIR",
    )
    parser.add_argument(
        "--scorer",
        choices=["auto", "features", "polar", "pretrained"],
        help="auto, the default, is features, or polar with --scale",
    )
    parser.add_argument(
        "--upright",
        choices=["auto", "photo", "subject"],
        help="keep the way up that most photos have, or bring the subjects to a common pose (default: auto)",
    )
    parser.add_argument("--anchors", type=Path, metavar="CSV", help="a few known angles, in the columns of poses.csv")
    parser.add_argument("--centre", action="store_true", help="also cut each picture to its subject")
    parser.add_argument("--turns", type=int, metavar="N", help="turn only by multiples of 360 / N degrees, such as 4")
    parser.add_argument("--min-confidence", type=float, metavar="P", help="leave less certain photos as they are")
    parser.add_argument(
        "--backbone", metavar="NAME", help="a timm model or a folder of weights (default: DINOv2-small)"
    )
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    parser.add_argument("--scale", action="store_true", default=None, help="find sizes too, with the polar scorer")
    parser.add_argument("--epochs", type=int, metavar="N", help="train for more or fewer epochs, or rounds of features")
    parser.add_argument("--seed", type=int, metavar="N", help="default: 0")
    parser.add_argument(
        "--overwrite", action="store_true", help="start again, and move the results in DIR to DIR/earlier-runs"
    )


def run(arguments: argparse.Namespace) -> None:
    from mmcanon.align import Copying, align
    from mmcanon.console import progress_bar

    _complete(arguments)
    copying = None
    if arguments.write_images or arguments.clips:
        options = {name: getattr(arguments, name) for name in ("crop", "lossless", "clips", "labels")}
        copying = Copying(images=arguments.write_images, leaves_labels=arguments.no_labels, **options)
    with progress_bar() as progress:
        options = {name: getattr(arguments, name) for name in ("accept", "overwrite", "device")}
        outcome = align(_settings(arguments), arguments.out, progress, copying=copying, **options)
    _tell(outcome, arguments)


def _complete(arguments: argparse.Namespace) -> None:
    """Refuse the options that do not go together, and set those that others imply."""
    from mmcanon.align import is_video

    if arguments.boxes is not None:
        _refuse(arguments, ("crop", "lossless", "labels", "level"), "is for whole photos, so it cannot go with --boxes")
    if not is_video(arguments.source):
        _refuse(arguments, ("clips",), f"needs a video, and {arguments.source} is none")
    elif arguments.boxes is not None:
        _refuse(
            arguments,
            ("centre", "scale", "turns", "min_confidence"),
            "is not for a video, where headings change smoothly",
        )
    if arguments.labels is not None:
        _refuse(arguments, ("no_labels",), "cannot go with --labels")
    if arguments.lossless:
        for name in ("level", "crop", "centre", "scale"):
            if getattr(arguments, name):
                raise InputError(f"--lossless makes only quarter turns, so it cannot go with --{name}")
        if arguments.turns not in (None, 2, 4):
            raise InputError(f"--lossless makes only quarter turns, so it cannot go with --turns {arguments.turns}")
        arguments.turns = arguments.turns or 4
    arguments.write_images |= arguments.lossless or arguments.crop or arguments.labels is not None
    if arguments.level and arguments.canonicalizer is None:
        arguments.canonicalizer = "everyday"


def _refuse(arguments: argparse.Namespace, names: tuple[str, ...], why: str) -> None:
    for name in names:
        if getattr(arguments, name):
            raise InputError(f"--{name.replace('_', '-')} {why}")


def _settings(arguments: argparse.Namespace) -> Settings:
    from mmcanon.align import Settings
    from mmcanon.canon import canonicalizer_file

    training = {name: value for name in _TRAINING_OPTIONS if (value := getattr(arguments, name)) is not None}
    if arguments.turns is not None and not 2 <= arguments.turns <= 72:
        raise InputError(f"--turns must lie between 2 and 72, not {arguments.turns}")
    if arguments.min_confidence is not None and not 0 <= arguments.min_confidence <= 1:
        raise InputError(f"--min-confidence must lie between 0 and 1, not {arguments.min_confidence}")
    names = ("centre", "turns", "min_confidence", "backbone", "level", "boxes")
    options = {name: getattr(arguments, name) for name in names}
    if arguments.canonicalizer is None:
        return Settings(arguments.source, training.pop("scorer", "auto"), **training, **options)
    if training:
        raise InputError(f"--{next(iter(training))} is for training, which --canonicalizer and --level do without")
    return Settings(arguments.source, canonicalizer=canonicalizer_file(arguments.canonicalizer), **options)


def _tell(outcome: Outcome, arguments: argparse.Namespace) -> None:
    from mmcanon.align import WORDING

    results, has_failed = outcome.results, outcome.verdict.found is False and not arguments.accept
    for name, fault in list(outcome.unreadable.items())[:_NAMED]:
        print(f"Left out: {name if name.isprintable() else ascii(name)} {fault}", file=sys.stderr)
    if len(outcome.unreadable) > _NAMED:
        print(f"Left out: {len(outcome.unreadable) - _NAMED} more, which align.json lists", file=sys.stderr)
    if results.settings.scorer == "features":
        print(WORDING.chosen(results.record["upright"], results.record.get("reason", "")))
    if results.record.get("student"):
        print(results.record["student"])
    moved = f"{outcome.moved:,} of {outcome.count:,} {outcome.plural}"
    if not has_failed:
        verdict = f"{outcome.verdict} The poses move {moved}. {outcome.advice}"
        print(verdict.strip(), file=sys.stdout if outcome.verdict.found else sys.stderr)
    change = f" (with rows for {outcome.found} new or changed)" if outcome.found else " (kept as it was)"
    print(f"Poses of {outcome.count} {outcome.plural}: {results.poses}{'' if outcome.found is None else change}")
    print(f"Report: {results.report}")
    if arguments.boxes is not None and results.preview.exists():
        print(f"Preview: {results.preview}")
    print(f"Canonicalizer: {results.canonicalizer}")
    if arguments.boxes is not None and not has_failed:
        print(f"Oriented boxes: {results.oriented}")
    if (arguments.write_images or arguments.clips) and not has_failed:
        print(f"Aligned copies: {results.copies}")
    for remark in filter(None, (outcome.remark, results.earlier.note)):
        print(remark)
    if has_failed:
        raise InputError(
            f"{outcome.verdict} The poses would move {moved}, and no copies were written. {outcome.advice} "
            "If the report shows that they are right, add --accept."
        )
