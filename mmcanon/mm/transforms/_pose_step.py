"""The place in a pipeline where a re-alignment or a test rotation enters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mmcanon.geometry import Pose, WarpParams, framed

from ._apply_warp import apply_warp, checked_size
from ._square_resize import PENDING_POSE, SquareResize

Step = Callable[[dict[str, Any]], Any]
PoseOf = Callable[[dict[str, Any]], Pose]


def loading_steps(steps: Sequence[Step]) -> int:
    """How many steps it takes until the image and its labels are loaded: none if the dataset holds them."""
    names = [type(step).__name__ for step in steps]
    loaded = next((index + 1 for index, name in enumerate(names) if name.startswith("LoadImage")), 0)
    while loaded < len(names) and names[loaded].startswith("Load"):
        loaded += 1
    return loaded


def with_pose_step(steps: Sequence[Step], pose_of: PoseOf) -> list[Step]:
    """The pipeline with each sample's pose applied right after loading. After a flip it would turn the wrong way."""
    loaded = loading_steps(steps)
    fused = loaded < len(steps) and isinstance(steps[loaded], SquareResize)
    return [*steps[:loaded], _PoseStep(pose_of, fused), *steps[loaded:]]


@dataclass
class _PoseStep:
    pose_of: PoseOf
    fused: bool

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        pose = self.pose_of(results)
        if self.fused:
            results[PENDING_POSE] = pose
            return results
        size = checked_size(results, self)
        return apply_warp(results, WarpParams(framed(pose, size, size)) if pose.differs() else None)
