"""Write the pose table of a training run as a poses.csv."""

import argparse
from pathlib import Path

from ._target import add_target_options, target_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="from a run with BootstrapHook")
    add_target_options(parser, "poses.csv")


def run(arguments: argparse.Namespace) -> None:
    out = target_from(arguments, "poses.csv")

    from mmcanon.mm.export import export_poses

    count = export_poses(arguments.checkpoint.expanduser(), out)
    print(f"{out} holds the poses of {count} training images.")
