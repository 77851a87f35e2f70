"""Write the pose table of a training run as a poses.csv."""

import argparse
from pathlib import Path

from mmcanon.errors import InputError

from ._target import add_target_options, target_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="from a run with BootstrapHook")
    add_target_options(parser, "poses.csv")


def run(arguments: argparse.Namespace) -> None:
    out = target_from(arguments, "poses.csv")

    from mmcanon.canon import PoseTable, write_poses
    from mmcanon.mm.inference import read_checkpoint

    stored = read_checkpoint(str(arguments.checkpoint.expanduser())).get("pose_table")
    if stored is None:
        raise InputError(f"{arguments.checkpoint} has no pose table: it was not trained with BootstrapHook")
    table = PoseTable.from_state_dict(stored)
    keys = table.keys()
    numbers, paths = zip(*(key.split(":", 1) for key in keys), strict=True)
    write_poses(out, paths, table[:], datasets=list(map(int, numbers)) if len(set(numbers)) > 1 else None)
    print(f"{out} holds the poses of {len(table)} training images.")
