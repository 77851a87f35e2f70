"""Find how each photo in a folder is turned, without labels or a config, and report on it."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from mmcanon.errors import InputError

if TYPE_CHECKING:
    from mmcanon.align import Outcome, Settings

_NAMED = 20
_TRAINING_OPTIONS = ("scorer", "scale", "epochs", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SRC", help="a folder of images, of up to 100 megapixels each")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="give the same one again to resume")
    parser.add_argument("--write-images", action="store_true", help="also write aligned copies, to DIR/aligned")
    parser.add_argument(
        "--canonicalizer", type=Path, metavar="FILE", help="apply an earlier run's (or give its DIR); trains nothing"
    )
    parser.add_argument(
        "--scorer", choices=["polar", "pretrained"], help="pretrained is for cluttered photos (default: polar)"
    )
    parser.add_argument("--scale", action="store_true", default=None, help="also bring subjects to one size")
    parser.add_argument("--epochs", type=int, metavar="N", help="train for more or fewer epochs")
    parser.add_argument("--seed", type=int, metavar="N", help="default: 0")
    parser.add_argument("--overwrite", action="store_true", help="replace the results that DIR holds")


def run(arguments: argparse.Namespace) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from mmcanon.align import align_folder

    settings, console = _settings(arguments), Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        outcome = align_folder(
            settings, arguments.out.expanduser(), arguments.write_images, arguments.overwrite, progress
        )
    _tell(outcome, arguments.write_images)


def _settings(arguments: argparse.Namespace) -> Settings:
    from mmcanon.align import Settings
    from mmcanon.align._results import CANONICALIZER

    training = {name: value for name in _TRAINING_OPTIONS if (value := getattr(arguments, name)) is not None}
    if training.get("epochs", 1) < 1:
        raise InputError(f"--epochs must be 1 or more, not {arguments.epochs}")
    if not 0 <= training.get("seed", 0) < 2**32:
        raise InputError(f"--seed must lie between 0 and {2**32 - 1}, not {arguments.seed}")
    if arguments.canonicalizer is None:
        return Settings(arguments.source.expanduser(), **training)
    if training:
        raise InputError(f"--{next(iter(training))} is for training, and with --canonicalizer nothing is trained")
    given = arguments.canonicalizer.expanduser()
    return Settings(arguments.source.expanduser(), canonicalizer=given / CANONICALIZER if given.is_dir() else given)


def _tell(outcome: Outcome, wrote_images: bool) -> None:
    results = outcome.results
    for name, fault in list(outcome.unreadable.items())[:_NAMED]:
        print(f"Left out: {name if name.isprintable() else ascii(name)} {fault}", file=sys.stderr)
    if len(outcome.unreadable) > _NAMED:
        print(f"Left out: {len(outcome.unreadable) - _NAMED} more, which the report lists", file=sys.stderr)
    if outcome.doubts:
        print(f"The poses did not settle: {'; '.join(outcome.doubts)}.", file=sys.stderr)
    print(f"Poses of {outcome.count} images: {results.poses}{' (kept as it was)' if outcome.kept_poses else ''}")
    print(f"Report: {results.report}")
    print(f"Canonicalizer: {results.canonicalizer}")
    if wrote_images:
        print(f"Aligned copies: {results.copies}")
