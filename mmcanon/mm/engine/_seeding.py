"""Starting a pose table from a `poses.csv`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from mmengine.dataset import BaseDataset
from torch import Tensor

from mmcanon.canon import PoseRow, PoseTable, poses_of, read_poses
from mmcanon.errors import InputError
from mmcanon.files import identity
from mmcanon.geometry import Pose

from ._training_set import image_folder


def read_seeds(table: PoseTable, leaves: Sequence[BaseDataset], file: Path) -> tuple[Tensor, Pose, str]:
    """The rows of these datasets' table that the file lists, their poses, and a line for the log."""
    listed, keys = read_poses(file), table.keys()
    folders = [Path(image_folder(leaf)).absolute() for leaf in leaves]
    images: list[dict[int, str]] = [{} for _ in leaves]
    for row, key in enumerate(keys):
        number, _, path = key.partition(":")
        images[int(number)][row] = identity(os.path.normpath(folders[int(number)] / path))

    seeds: dict[int, PoseRow] = {}
    claimed: dict[int, str] = {}
    for dataset, paths in enumerate(images):
        own = {identity(pose.path).removeprefix("./"): pose for pose in listed if pose.dataset in (None, dataset)}
        for row, pose in _matches(paths, own).items():
            if claimed.setdefault(pose.line.number, paths[row]) != paths[row]:
                both = f"{claimed[pose.line.number]} and {paths[row]}"
                raise pose.line.error(f"{pose.path} could be {both}. Start the paths from a folder above both")
            seeds[row] = pose
    if not seeds:
        raise InputError(
            f"{file} lists none of the training images: it has paths like {listed[0].path}, "
            f"and they have paths like {keys[0].partition(':')[2]}"
        )
    unused = [pose.path for pose in listed if pose.line.number not in claimed]
    others = f" Its other {len(unused)} rows, such as {unused[0]}, are not training images." if unused else ""
    line = f"BootstrapHook: {file} gives the pose of {len(seeds)} of the {len(table)} training images.{others}"
    return torch.tensor(list(seeds)), poses_of(list(seeds.values())), line


def _matches(paths: Mapping[int, str], listed: Mapping[str, PoseRow]) -> dict[int, PoseRow]:
    """The file does not say which folder its paths start from, so take the one at which most of them fit."""
    best: dict[int, PoseRow] = {}
    most = 0
    while paths:
        fitting = {row: path for row, path in paths.items() if path in listed}
        if (count := len(set(fitting.values()))) > most:
            best, most = {row: listed[path] for row, path in fitting.items()}, count
        paths = {row: path.partition("/")[2] for row, path in paths.items() if "/" in path}
    return best
