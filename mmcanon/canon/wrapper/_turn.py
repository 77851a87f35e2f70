"""The poses of a batch, between frames that may swap height and width."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.geometry import Pose, Size, is_quarter_turn, quarter_turn


def lies_on_its_side(pose: Pose) -> Tensor:
    return pose.angle.cos().abs() < pose.angle.sin().abs()


@dataclass(frozen=True)
class Turn:
    """Moves pixels and coordinates alike, and its inverse moves them back. Quarter turns keep every bit.

    Args:
        pose: One for each image.
        size: The (height, width) of the images that it acts on.
        is_sideways: Whether their frame swaps height and width.
        resamples: Whether the poses can be other than quarter turns.
    """

    pose: Pose
    size: Size
    is_sideways: bool
    resamples: bool

    @property
    def output_size(self) -> Size:
        return self.turned(self.size)

    def turned(self, size: Size) -> Size:
        """What becomes of a frame of this size."""
        return (size[1], size[0]) if self.is_sideways else (size[0], size[1])

    def inverse(self) -> "Turn":
        return replace(self, pose=self.pose.inverse(), size=self.output_size)

    def __getitem__(self, row: int) -> "Turn":
        return replace(self, pose=self.pose[row : row + 1])

    def warp_batch(self, maps: Tensor, fill: Tensor | float = 0.0) -> Tensor:
        """(n, channels, h, w) maps that cover the images, at any resolution."""
        is_square, pose = self.size[0] == self.size[1], self.pose
        if is_square and maps.shape[2] != maps.shape[3]:
            raise InputError(f"A map of {tuple(maps.shape[2:])} cannot turn with a square image: is it declared right?")
        if self.is_sideways:
            maps, pose = maps.rot90(1, (2, 3)), pose @ quarter_turn(-1).to(maps.device)
        warped = self._resampled(maps, pose, fill) if self.resamples else maps
        for count in range(0, 4, 1 if is_square else 2):
            warped = maps.rot90(count, (2, 3)).where(is_quarter_turn(pose, count)[:, None, None, None], warped)
        return warped.contiguous()  # or else a model's `view` fails

    def warp_coordinates(self, values: Tensor, form: str, frame: Size | None = None) -> Tensor:
        """(n, count, columns) points or boxes. Further columns, such as scores, stay as they are.

        They count from the image's outer corner, and the image measures `frame` in their units: by default, its size.
        A box bounds the turned one, except for 'cxcywhr', which turns.
        """
        frame = frame or self.size
        numbers = values.to(torch.promote_types(values.dtype, torch.float32))
        linear, offset = (part.to(numbers) for part in self._affine(frame))
        first, second = numbers[..., :2], numbers[..., 2:4]
        along, against = linear.clamp(min=0), linear.clamp(max=0)
        if form == "xy":
            parts = [_times(linear, first) + offset]
        elif form == "xy indices":
            parts = [_times(linear, first) + (offset + (linear.sum(dim=-1) - 1) / 2)]
        elif form == "xyxy":
            corners = [_times(along, a) + _times(against, b) + offset for a, b in ((first, second), (second, first))]
            parts = [self._clipped(corner, frame) for corner in corners]
        elif form == "xywh":
            parts = [_times(linear, first) + _times(against, second) + offset, _times(linear.abs(), second)]
        elif form == "cxcywh":
            parts = [_times(linear, first) + offset, _times(linear.abs(), second)]
        else:
            pose, clockwise = self.pose[:, None, None].to(numbers.device), numbers[..., 4:5]
            angle = torch.where(pose.mirror, -clockwise, clockwise) - pose.angle
            parts = [_times(linear, first) + offset, second * pose.scale, angle]
        moved = torch.cat(parts, dim=-1)
        moved = moved if values.is_floating_point() else moved.round()
        return torch.cat([moved.to(values.dtype), values[..., moved.shape[-1] :]], dim=-1)

    def _resampled(self, maps: Tensor, pose: Pose, fill: Tensor | float) -> Tensor:
        if maps.dtype == torch.bool:
            return self._resampled(maps.float(), pose, fill) > 0.5
        if not maps.is_floating_point():
            raise InputError(f"A map of {maps.dtype} cannot be turned by any angle: set turns=4, or use its scores")
        return pose.warp_batch(maps, fill, size=self.output_size)

    def _is_exact(self) -> Tensor:
        """(n, 1, 1): which poses are quarter turns."""
        return torch.stack([is_quarter_turn(self.pose, count) for count in range(4)]).any(dim=0)[:, None, None]

    def _affine(self, frame: Size) -> tuple[Tensor, Tensor]:
        """The (n, 1, 2, 2) matrices and (n, 1, 2) offsets that act on (x, y) in the units of `frame`."""
        matrix = self.pose.matrix
        sizes = self.size, self.output_size, frame, self.turned(frame)
        pixels, pixels_after, units, units_after = (matrix.new_tensor(size[::-1]) for size in sizes)
        linear = matrix[:, :2, :2] * (pixels / units) / (pixels_after / units_after)[:, None]
        linear = linear.round().where(self._is_exact(), linear)[:, None]
        shift = min(self.size) * matrix[:, None, :2, 2] * units_after / pixels_after
        return linear, units_after / 2 - _times(linear, units / 2) + shift

    def _clipped(self, xy: Tensor, frame: Size) -> Tensor:
        """The box around a slanted one may reach beyond the image."""
        inside = xy.clamp(min=0).minimum(xy.new_tensor(self.turned(frame)[::-1]))
        return xy.where(self._is_exact().to(xy.device), inside)


def _times(matrices: Tensor, xy: Tensor) -> Tensor:
    """Not a matrix product, which autocast would round."""
    return (matrices * xy[..., None, :]).sum(dim=-1)
