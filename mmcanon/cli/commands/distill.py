"""Teach a small, fast student the poses that `mmcanon align` found, and write it if it passes its check."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="ALIGN_FOLDER", help="the --out of a finished mmcanon align")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="such as fast.safetensors")
    parser.add_argument("--accept", action="store_true", help="learn the poses even if the check of them failed")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")


def run(arguments: argparse.Namespace) -> None:
    from mmcanon.align import students_of_run
    from mmcanon.console import progress_bar

    options = {name: getattr(arguments, name) for name in ("accept", "seed", "device")}
    with progress_bar() as progress:
        for student, fit in students_of_run(arguments.folder, arguments.out, progress, **options):
            print(f"The {student.name} student {'passes' if fit.verdict.found else 'fails'}: {fit.verdict.evidence}.")
    print(f"It finds the angle alone, not a place or size, at about {student.image_cost:.0%} of a ResNet-50 pass.")
    print(f"Canonicalizer: {arguments.out}")
