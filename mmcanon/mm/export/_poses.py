"""The pose table of a checkpoint as a `poses.csv`."""

from pathlib import Path

from mmcanon.canon import PoseTable, write_poses
from mmcanon.errors import InputError
from mmcanon.mm.inference import read_checkpoint


def export_poses(checkpoint: Path, out: Path) -> int:
    """Returns the number of images."""
    stored = read_checkpoint(str(checkpoint)).get("pose_table")
    if stored is None:
        raise InputError(f"{checkpoint} has no pose table: it was not trained with BootstrapHook")
    table = PoseTable.from_state_dict(stored)
    keys = table.keys()
    numbers, paths = zip(*(key.split(":", 1) for key in keys), strict=True)
    write_poses(out, paths, table[:], datasets=list(map(int, numbers)) if len(set(numbers)) > 1 else None)
    return len(table)
