"""From the pixels that the model saw to those of the file."""

from collections.abc import Sequence

from torch import Tensor


def unscaled(points: Tensor, scale_factor: Sequence[float] | None) -> Tensor:
    """Undo `CrowdScale`, which keeps the frame's outer edges in place."""
    return points if scale_factor is None else (points + 0.5) / points.new_tensor(scale_factor) - 0.5
