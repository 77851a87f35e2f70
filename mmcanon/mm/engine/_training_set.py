"""A training set as the pose table sees it: one row for each distinct sample."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset, Compose
from torch.utils.data import Dataset

from mmcanon.canon import PoseTable
from mmcanon.errors import InputError
from mmcanon.files import data_digest, identity
from mmcanon.geometry import Pose
from mmcanon.mm.transforms import Step, loading_steps, with_pose_step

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


def image_folder(leaf: BaseDataset) -> str:
    return os.path.normpath(leaf.data_prefix.get("img_path") or leaf.data_root or ".")


def _identity(sample: dict[str, Any], folder: str) -> str | None:
    """Its path within its image folder or, if it has no file, a digest of its pixels."""
    if sample.get("img_path") is not None:
        return identity(os.path.normpath(sample["img_path"]).removeprefix(folder + os.sep))
    return hashlib.sha256(np.asarray(sample["img"]).tobytes()).hexdigest()[:24] if "img" in sample else None


def training_digest(leaves: Sequence[BaseDataset]) -> str:
    """It changes with the samples, their order and their labels, and not with the place of the data."""
    descriptions, files = [], []
    for leaf in leaves:
        folder = image_folder(leaf)
        for sample in map(leaf.get_data_info, range(len(leaf))):
            labels = [np.asarray(sample[key]).tolist() for key in ("gt_label", "gt_points") if key in sample]
            descriptions.append(f"{_identity(sample, folder)} {labels}")
            files.append(str(sample.get("img_path")))
    return data_digest(descriptions, files)


def _identities(leaf: BaseDataset) -> list[str | None]:
    folder = image_folder(leaf)
    found = [_identity(leaf.get_data_info(index), folder) for index in range(len(leaf))]
    if None in found:
        raise InputError(f"BootstrapHook needs an img_path or an img in each sample of {type(leaf).__name__}")
    return found
