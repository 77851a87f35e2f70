"""A training set as the pose table sees it, and the ways to find a pose for each of its rows."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import BaseDataset, Compose, default_collate
from mmengine.dist import broadcast
from mmengine.runner import Runner
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from mmcanon.canon import PoseRow, PoseTable, match_poses, poses_of, read_poses
from mmcanon.errors import InputError
from mmcanon.files import path_key
from mmcanon.geometry import Pose
from mmcanon.mm.config import leaf_configs
from mmcanon.mm.datasets import image_folder, leaf_datasets, sample_key
from mmcanon.mm.models import CanonClassifier
from mmcanon.mm.transforms import CircularMask, SquareResize, Step, loading_steps, with_pose_step

from ._shared_work import SharedWork

_TURN = "mmcanon_turn"


class TrainingSet(Dataset):
    """Makes the datasets' own pipelines follow a new pose table, and serves each row without augmentation.

    Args:
        leaves: The datasets that hold the samples.
        plain_steps: A pipeline without augmentation. Its loading steps give way to each dataset's own.
    """

    def __init__(self, leaves: Sequence[BaseDataset], plain_steps: Sequence[Step]) -> None:
        rows: dict[str, int] = {}
        rows_by_leaf = [
            np.array([rows.setdefault(f"{number}:{key}", len(rows)) for key in _identities(leaf)])
            for number, leaf in enumerate(leaves)
        ]
        self.table = PoseTable(list(rows))
        self._leaves = leaves
        self._places = np.empty((len(rows), 2), dtype=np.int64)
        self._plain_pipelines = []
        for number, (leaf, leaf_rows) in enumerate(zip(leaves, rows_by_leaf, strict=True)):
            self._places[leaf_rows, 0], self._places[leaf_rows, 1] = number, np.arange(len(leaf_rows))
            steps = leaf.pipeline.transforms
            loading = [step for step in steps[: loading_steps(steps)] if not type(step).__name__.startswith("_")]
            plain = [*loading, *plain_steps[loading_steps(plain_steps) :]]
            self._plain_pipelines.append(Compose(with_pose_step(plain, itemgetter(_TURN))))
            leaf.pipeline.transforms = with_pose_step(steps, _Correction(self.table, leaf_rows))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, row: int) -> dict[str, Any]:
        return self.view(row, self.table[row])

    def view(self, row: int, pose: Pose) -> dict[str, Any]:
        """The packed sample, without augmentation, as it would be if the table held `pose` for it."""
        number, index = self._places[row].tolist()
        sample = self._leaves[number].get_data_info(index)
        packed = self._plain_pipelines[number]({**sample, _TURN: pose.inverse()})
        if packed is None:
            raise InputError(f"The pipeline dropped {sample.get('img_path', f'sample {index}')}, so it has no score")
        return packed


@dataclass
class _Correction:
    table: PoseTable
    rows: np.ndarray

    def __call__(self, results: dict[str, Any]) -> Pose:
        # Each leaf has its own step, so its `sample_idx` cannot collide with another's.
        return self.table[int(self.rows[results["sample_idx"]])].inverse()


def _identities(leaf: BaseDataset) -> list[str | None]:
    folder = image_folder(leaf)
    found = [sample_key(leaf.get_data_info(index), folder) for index in range(len(leaf))]
    if None in found:
        raise InputError(f"BootstrapHook needs an img_path or an img in each sample of {type(leaf).__name__}")
    return found


def plain_steps(runner: Runner) -> list[Step]:
    """A pipeline without augmentation: validation's, else testing's, else a resize to the training size."""
    if runner.val_loop is not None:
        return leaf_datasets(runner.val_dataloader.dataset)[0].pipeline.transforms
    if runner.cfg.get("test_dataloader"):
        return Compose(next(leaf_configs(runner.cfg.test_dataloader["dataset"]))["pipeline"]).transforms
    training = leaf_datasets(runner.train_dataloader.dataset)[0]
    steps = training.pipeline.transforms
    masks = [step for step in steps if isinstance(step, CircularMask)]
    return [SquareResize(min(training[0]["inputs"].shape[-2:])), *masks, steps[-1]]


@torch.no_grad()
def score_all(
    model: CanonClassifier, samples: TrainingSet, like: DataLoader, work: SharedWork, prior_only: bool
) -> tuple[Pose, Tensor, Tensor]:
    """The pose, confidence and loss of each row, on the CPU and the same in every process.

    Batches are as large, and workers as many, as in the loader `like`.
    """
    for name, buffer in model.named_buffers():
        if "running_" in name:
            broadcast(buffer)  # DDP lets batch-norm statistics drift apart, and the checkpoint holds rank 0's
    was_training = model.training
    model.eval()
    scores = work.map_batches(partial(_score_batch, model, prior_only), samples, _batch_size(like), like.num_workers)
    model.train(was_training)
    return Pose.from_tensor(scores[:, 2:]), scores[:, 0], scores[:, 1]


def match_all(model: CanonClassifier, samples: TrainingSet, like: DataLoader) -> Pose:
    """The pose of each row from likeness alone, the same in every process."""
    loader = DataLoader(samples, _batch_size(like), num_workers=like.num_workers, collate_fn=default_collate)
    angle = match_poses(model.data_preprocessor(batch, training=False)["inputs"] for batch in loader).angle.clone()
    broadcast(angle)
    return Pose(angle)


def _batch_size(loader: DataLoader) -> int:
    return loader.batch_size or getattr(loader.batch_sampler, "batch_size", 32)


def _score_batch(model: CanonClassifier, prior_only: bool, batch: dict[str, Any]) -> Tensor:
    data = model.data_preprocessor(batch, training=False)
    if prior_only:
        estimate = model.canonicalizer.estimate(data["inputs"])
        loss = estimate.prior_loss
    else:
        estimate, loss = model.sample_losses(data["inputs"], data["data_samples"])
    return torch.column_stack([estimate.confidence, loss.float(), estimate.pose.as_tensor()]).float()


def read_seeds(table: PoseTable, leaves: Sequence[BaseDataset], file: Path) -> tuple[Tensor, Pose, str]:
    """The rows of these datasets' table that the file lists, their poses, and a line for the log."""
    listed, keys = read_poses(file), table.keys()
    folders = [Path(image_folder(leaf)).absolute() for leaf in leaves]
    images: list[dict[int, str]] = [{} for _ in leaves]
    for row, key in enumerate(keys):
        number, _, path = key.partition(":")
        images[int(number)][row] = path_key(os.path.normpath(folders[int(number)] / path))

    seeds: dict[int, PoseRow] = {}
    claimed: dict[int, str] = {}
    for dataset, paths in enumerate(images):
        own = {path_key(pose.path).removeprefix("./"): pose for pose in listed if pose.dataset in (None, dataset)}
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
