"""The poses found so far for a training set."""

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.geometry import Pose

_FORMAT_VERSION = 2
_STORED_PARTS = ("angle", "scale", "shift", "mirror")  # version 1 has the first two


class PoseTable:
    """One pose a sample: how its original image is turned. A loader applies the inverse.

    The numbers live in shared memory, so worker processes, forked or spawned, see each update.

    Args:
        keys: A name for each sample, in the order of the rows. All poses start as no change.
    """

    def __init__(self, keys: Sequence[str]) -> None:
        if len(set(keys)) != len(keys):
            raise ValueError("The keys of a pose table must be distinct")
        # One compressed string: a million of them would be slow to send to workers and to save.
        self._packed_keys = zlib.compress(json.dumps(list(keys)).encode(), level=1)
        self._poses = Pose(torch.zeros(len(keys))).as_tensor().share_memory_()

    def __len__(self) -> int:
        return len(self._poses)

    def __getitem__(self, rows: Any) -> Pose:
        """A copy of the poses in these rows; `table[:]` gives all."""
        return Pose.from_tensor(self._poses[rows.cpu() if isinstance(rows, Tensor) else rows].clone())

    def keys(self) -> list[str]:
        """The samples' names, in the order of the rows."""
        return _unpack(self._packed_keys)

    def compose(self, rows: Tensor, found: Pose) -> None:
        """Record that these samples, as the table now aligns them, were found in these poses."""
        rows = torch.as_tensor(rows, device="cpu")
        self._poses[rows] = (self[rows] @ found.detach().to("cpu")).as_tensor()

    def state_dict(self) -> dict[str, Any]:
        """Plain tensors and numbers, which load with `weights_only=True`."""
        keys = torch.from_numpy(np.frombuffer(self._packed_keys, dtype=np.uint8).copy())
        poses = self[:]
        parts = {name: getattr(poses, name).clone(memory_format=torch.contiguous_format) for name in _STORED_PARTS}
        return {"version": _FORMAT_VERSION, "keys": keys, **parts}

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any]) -> "PoseTable":
        """A new table from what `state_dict` gave."""
        table = cls(_stored_keys(state))
        table._poses.copy_(_stored_poses(state))
        return table

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take over the stored poses. They must be of exactly these samples, in any order."""
        keys, stored_rows = self.keys(), {key: row for row, key in enumerate(_stored_keys(state))}
        if stored_rows.keys() != set(keys):
            new, gone = sorted(set(keys) - stored_rows.keys()), sorted(stored_rows.keys() - set(keys))
            raise InputError(
                f"The pose table was made from other data: {len(new)} of these {len(keys)} samples are not in it, "
                f"and {len(gone)} of its samples are not here (such as {(new + gone)[0]})"
            )
        rows = torch.tensor([stored_rows[key] for key in keys])
        self._poses.copy_(_stored_poses(state)[rows])


def _stored_poses(state: Mapping[str, Any]) -> Tensor:
    return Pose(**{name: state[name].cpu() for name in _STORED_PARTS if name in state}).as_tensor()


def _stored_keys(state: Mapping[str, Any]) -> list[str]:
    if state.get("version") not in range(1, _FORMAT_VERSION + 1):
        raise InputError(
            f"This pose table has format {state.get('version')}, but this mmcanon reads formats up to "
            f"{_FORMAT_VERSION}: upgrade mmcanon"
        )
    return _unpack(state["keys"].cpu().numpy().tobytes())


def _unpack(packed: bytes) -> list[str]:
    return json.loads(zlib.decompress(packed))
