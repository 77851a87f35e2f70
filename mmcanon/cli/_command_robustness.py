"""Measure how a trained classifier copes with turned test images."""

import argparse
from pathlib import Path

from ._options import CONFIG_HELP, add_config_options, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help=CONFIG_HELP)
    parser.add_argument("checkpoint")
    parser.add_argument("--suite", choices=["rotation"], default="rotation", help="what to do to the images")
    parser.add_argument("--out", type=Path, metavar="DIR", help="for results (default: work_dirs/<config>/<suite>)")
    parser.add_argument("--angles", type=int, default=17, metavar="N", help="how many rotations (default: 17)")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from mmcanon.mm._subject import Subject

    from ._rotation_report import measure_rotation, print_rotation

    config = config_from(arguments)
    name = Path(config.filename).stem
    out = arguments.out or Path("work_dirs", name, arguments.suite)
    out.mkdir(parents=True, exist_ok=True)
    print_rotation(
        measure_rotation(Subject(config, arguments.checkpoint, arguments.device), name, out, arguments.angles)
    )
    print(f"Results and pictures are in {out}")
