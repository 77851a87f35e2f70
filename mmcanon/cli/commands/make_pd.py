"""Build the eight ImageNet-PD-style subsets from a folder of class folders."""

import argparse
import sys
from pathlib import Path

from mmcanon.cli.options.recipes import add_recipe_options, recipe_from

_NAMED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SRC", help="holds one folder of images for each class")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="give the same one again to resume")
    parser.add_argument("--lossless", action="store_true", help="write PNG (default: each file's own format)")
    parser.add_argument("--workers", type=int, metavar="N", help="default: one for each core")
    add_recipe_options(parser)


def run(arguments: argparse.Namespace) -> None:
    import cv2

    from mmcanon.console import progress_bar
    from mmcanon.evaluation import MANIFEST, build_pd_set

    cv2.setNumThreads(0)  # the workers already fill the cores
    out = arguments.out
    with progress_bar() as progress:
        task = progress.add_task("Distorting", total=None)
        manifest = build_pd_set(
            arguments.source,
            out,
            recipe_from(arguments),
            arguments.lossless,
            arguments.workers,
            lambda done, total: progress.update(task, completed=done, total=total),
        )
    faults = list(manifest["unreadable"].values())
    for fault in faults[:_NAMED]:
        print(f"Left out: {fault}", file=sys.stderr)
    left_out = f" Unreadable, and listed in {MANIFEST}: {len(faults)}." if faults else ""
    print(f"{out} holds {len(manifest['subsets'])} subsets of {len(manifest['magnitudes'])} images each.{left_out}")
