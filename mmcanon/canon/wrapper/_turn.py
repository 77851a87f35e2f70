"""A batch's way to upright, and the way back for what a model finds there."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.geometry import Pose, is_quarter_turn, quarter_turn


def lies_on_its_side(pose: Pose) -> Tensor:
    return pose.angle.cos().abs() < pose.angle.sin().abs()


@dataclass(frozen=True)
class Turn:
    """Quarter turns only move pixels, so an image that is left alone keeps every bit.

    Args:
        pose: How each image was found.
        size: Their (height, width).
        is_sideways: Whether the upright frame swaps height and width.
        resamples: Whether the poses can be other than quarter turns.
    """

    pose: Pose
    size: tuple[int, int]
    is_sideways: bool
    resamples: bool

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.is_sideways else self.size

    def row(self, index: int) -> "Turn":
        return replace(self, pose=self.pose[index : index + 1])

    def upright(self, images: Tensor, fill: Tensor | float) -> Tensor:
        return self._posed(images.rot90(-1, (2, 3)) if self.is_sideways else images, self._rest().inverse(), fill)

    def maps_back(self, maps: Tensor) -> Tensor:
        """(n, channels, h, w), at any resolution. Where the model saw nothing they are zero."""
        maps = self._posed(maps, self._rest(), 0.0)
        return maps.rot90(1, (2, 3)) if self.is_sideways else maps

    def points_back(self, xy: Tensor) -> Tensor:
        """(n, count, 2), counted from the frame's outer corner, as torchvision does."""
        matrix, (height, width), (upright_height, upright_width) = self.pose.matrix, self.size, self.upright_size
        x, y = xy[..., :1].float() - upright_width / 2, xy[..., 1:].float() - upright_height / 2
        moved = x * matrix[:, None, :2, 0] + y * matrix[:, None, :2, 1] + min(self.size) * matrix[:, None, :2, 2]
        return (moved + moved.new_tensor([width / 2, height / 2])).to(xy.dtype)

    def boxes_back(self, boxes: Tensor) -> Tensor:
        """(n, count, 4) corners. Each box bounds the turned one."""
        corners = torch.stack([self.points_back(boxes[..., pair]) for pair in ([0, 1], [2, 1], [0, 3], [2, 3])])
        return torch.cat([corners.amin(dim=0), corners.amax(dim=0)], dim=-1)

    def _rest(self) -> Pose:
        """What is left of the poses once the frame has been turned."""
        return quarter_turn(-1).to(self.pose.angle.device) @ self.pose if self.is_sideways else self.pose

    def _posed(self, images: Tensor, pose: Pose, fill: Tensor | float) -> Tensor:
        if self.resamples and not images.is_floating_point():
            raise InputError(f"A map of {images.dtype} cannot be turned by any angle: let the model return its scores")
        posed = pose.warp_batch(images, fill) if self.resamples else images
        for count in range(0, 4, 1 if self.size[0] == self.size[1] else 2):
            posed = images.rot90(count, (2, 3)).where(is_quarter_turn(pose, count)[:, None, None, None], posed)
        return posed
