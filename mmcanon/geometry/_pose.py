"""How a picture is mirrored, turned, enlarged and moved."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ._grid_sample import grid_sample
from ._resample import Size
from ._warp import Warp


class Pose:
    """What was done to one image, or to each of a batch. Its inverse aligns the image.

    The image is first mirrored left to right, then turned and enlarged about its centre, and then shifted. Poses do
    not commute. Combine them with `@`, `cat`, `where` and `replace`, which keep every part.

    Examples:
        >>> round(float((Pose.from_degrees(170) @ Pose.from_degrees(30)).degrees))
        -160
        >>> Pose(shift=(0.25, 0), mirror=True).warp_points([[0, 0]], size=(100, 100)).tolist()
        [[124.0, 0.0]]

    Args:
        angle: The counter-clockwise turn in radians. It is kept within half a turn either way.
        scale: The enlargement.
        shift: (..., 2): how far the centre moves right and down, as a share of the image's shorter side.
        mirror: Whether left and right are swapped.
    """

    # Most poses have neither. None spares them the arithmetic, and keeps it out of exported models.
    _shift: Tensor | None = None
    _mirror: Tensor | None = None

    def __init__(
        self,
        angle: Tensor | ArrayLike = 0.0,
        scale: Tensor | ArrayLike = 1.0,
        shift: Tensor | ArrayLike | None = None,
        mirror: Tensor | ArrayLike | None = None,
    ) -> None:
        turn = torch.as_tensor(angle, dtype=torch.float32)
        turn = turn - math.tau * torch.round(turn / math.tau)
        zoom = torch.as_tensor(scale, dtype=torch.float32, device=turn.device)
        self.angle, self.scale = torch.broadcast_tensors(turn, zoom)
        if shift is None and mirror is None:
            return
        move = torch.as_tensor((0, 0) if shift is None else shift, dtype=torch.float32, device=turn.device)
        if move.shape[-1:] != (2,):
            raise ValueError(f"A shift is a pair (x, y), not of shape {tuple(move.shape)}")
        flip = torch.as_tensor(False if mirror is None else mirror, device=turn.device).bool()
        self.angle, self.scale, flip, _ = torch.broadcast_tensors(turn, zoom, flip, move[..., 0])
        self._shift = None if shift is None else move.expand(*flip.shape, 2)
        self._mirror = None if mirror is None else flip

    @classmethod
    def from_degrees(
        cls,
        degrees: Tensor | ArrayLike,
        scale: Tensor | ArrayLike = 1.0,
        shift: Tensor | ArrayLike | None = None,
        mirror: Tensor | ArrayLike | None = None,
    ) -> Pose:
        """A pose whose counter-clockwise turn is given in degrees. The other arguments are the constructor's."""
        return cls(torch.as_tensor(degrees, dtype=torch.float32).deg2rad(), scale, shift, mirror)

    @classmethod
    def cat(cls, poses: Sequence[Pose]) -> Pose:
        """One batch from batches and single poses."""
        batches = [pose if pose.angle.ndim else pose[None] for pose in poses]
        names = {name for pose in poses for name in pose._parts()}
        return cls(**{name: torch.cat([getattr(pose, name) for pose in batches]) for name in names})

    @classmethod
    def from_tensor(cls, packed: Tensor) -> Pose:
        """The reverse of `as_tensor`."""
        return cls(packed[..., 0], packed[..., 1], packed[..., 2:4], packed[..., 4] != 0)

    @property
    def degrees(self) -> Tensor:
        """The counter-clockwise turn, from -180 to 180."""
        return self.angle.rad2deg()

    @property
    def shift(self) -> Tensor:
        """(..., 2): how far the centre moves right and down, as a share of the image's shorter side."""
        return self.angle.new_zeros(*self.angle.shape, 2) if self._shift is None else self._shift

    @property
    def mirror(self) -> Tensor:
        """Whether left and right are swapped."""
        return torch.zeros_like(self.angle, dtype=torch.bool) if self._mirror is None else self._mirror

    @property
    def matrix(self) -> Tensor:
        """(..., 3, 3): acts on (x, y, 1), measured from the image's centre in units of its shorter side."""
        cos, sin = self.scale * self.angle.cos(), self.scale * self.angle.sin()
        (x, y), zero = self.shift.unbind(-1), torch.zeros_like(cos)
        entries = [self._handed(cos), sin, x, self._handed(-sin), cos, y, zero, zero, zero + 1]
        return torch.stack(entries, dim=-1).unflatten(-1, (3, 3))

    def as_tensor(self) -> Tensor:
        """(..., 5) float32, to store poses or to send them between processes."""
        return torch.stack([self.angle, self.scale, *self.shift.unbind(-1), self.mirror.float()], dim=-1)

    def columns(self) -> dict[str, Tensor]:
        """For a table: `angle` in degrees and `scale`, and `shift_x`, `shift_y` and `mirror` if any pose uses one."""
        columns = {"angle": self.degrees, "scale": self.scale}
        if self.shift.any() or self.mirror.any():
            columns |= {"shift_x": self.shift[..., 0], "shift_y": self.shift[..., 1], "mirror": self.mirror.int()}
        return columns

    def differs(self, degrees: float = 0, zoom: float = 1, shift: float = 0) -> Tensor:
        """Whether each pose mirrors, or departs from doing nothing by more than one of these."""
        is_moved = (self.scale.log().abs() > math.log(zoom)) | (self.shift.norm(dim=-1) > shift)
        return (self.degrees.abs() > degrees) | is_moved | self.mirror

    def inverse(self) -> Pose:
        """The pose that undoes this one, and so aligns the image."""
        undone = Pose(-self._handed(self.angle), 1 / self.scale, mirror=self._mirror)
        return undone if self._shift is None else undone.replace(shift=-undone._linear(self._shift))

    def where(self, condition: Tensor, other: Pose) -> Pose:
        """These poses where the condition holds, and `other` elsewhere."""
        other, names = other.to(condition.device), self._parts() | other._parts()
        picks = {name: condition[..., None] if name == "shift" else condition for name in names}
        return Pose(**{name: getattr(self, name).where(pick, getattr(other, name)) for name, pick in picks.items()})

    def replace(self, **parts: Any) -> Pose:
        """A copy with another `angle`, `scale`, `shift` or `mirror`."""
        return Pose(**self._parts() | parts)

    def __matmul__(self, first: Pose) -> Pose:
        shift, mirror = self._shift, self._mirror
        if first._shift is not None:
            shift = self._linear(first._shift) + self.shift
        if first._mirror is not None:
            mirror = self.mirror ^ first._mirror
        return Pose(self.angle + self._handed(first.angle), self.scale * first.scale, shift, mirror)

    def __len__(self) -> int:
        return len(self.angle)

    def __bool__(self) -> bool:
        return True  # otherwise `if pose:` would ask a single pose for its length

    def __getitem__(self, index: Any) -> Pose:
        shift = None if self._shift is None else torch.stack([part[index] for part in self._shift.unbind(-1)], dim=-1)
        return Pose(self.angle[index], self.scale[index], shift, None if self._mirror is None else self._mirror[index])

    def __repr__(self) -> str:
        parts = {"degrees": self.degrees} | {name: part for name, part in self._parts().items() if name != "angle"}
        return f"Pose({', '.join(f'{name}={part.detach()}' for name, part in parts.items())})"

    def detach(self) -> Pose:
        """The same pose without gradients."""
        return Pose(**{name: part.detach() for name, part in self._parts().items()})

    def to(self, device: torch.device | str) -> Pose:
        """The same pose on another device."""
        return Pose(**{name: part.to(device) for name, part in self._parts().items()})

    def as_warp(self, size: Size, output_size: Size | None = None) -> Warp:
        """This single pose on an image of `size`, centred in `output_size` (by default the same)."""
        if self.angle.numel() != 1:
            raise ValueError(f"One image takes one pose, not {self.angle.numel()}: index the poses first")
        angle, scale, frame = self.angle.item(), self.scale.item(), output_size or size
        cos, sin, hand = scale * math.cos(angle), scale * math.sin(angle), -1 if self._mirror else 1
        warp = Warp.about_centre(size, frame, [[hand * cos, sin], [-hand * sin, cos]])
        if self._shift is None:
            return warp
        right, down = (share * min(size) for share in self._shift.flatten().tolist())
        return Warp.crop(frame, -down, -right, frame) @ warp

    def warp_points(self, xy: ArrayLike, size: Size) -> np.ndarray:
        """Where this single pose takes the (n, 2) points of an image of `size`."""
        return self.as_warp(size).warp_points(xy)

    def warp_image(self, image: np.ndarray, padding_mode: str = "constant", fill: float = 0) -> np.ndarray:
        """Apply this single pose to an (h, w) or (h, w, channels) array."""
        return self.as_warp(image.shape[:2]).warp_image(image, padding_mode, fill)

    def warp_batch(self, images: Tensor, fill: Tensor | float = 0.0, *, size: Size | None = None) -> Tensor:
        """Apply one pose to each of (n, channels, h, w) float images, differentiably and in float32.

        `fill` is what lies outside the frame: a number, or one for each channel. For maps that cover an image at
        another resolution, `size` is that image's.
        """
        if not images.is_floating_point():
            raise TypeError(f"warp_batch takes float images, not {images.dtype}")
        with torch.autocast(images.device.type, enabled=False):
            outside = torch.as_tensor(fill, dtype=torch.float32, device=images.device).reshape(-1, 1, 1)
            shape = images.shape[-2], images.shape[-1]
            grid = self.to(images.device)._sampling_grid(shape, size or shape).expand(images.shape[0], -1, -1, -1)
            warped = grid_sample(images.float() - outside, grid, align_corners=False).add_(outside)
        return warped.to(images.dtype)

    def _parts(self) -> dict[str, Tensor]:
        parts = {"angle": self.angle, "scale": self.scale, "shift": self._shift, "mirror": self._mirror}
        return {name: part for name, part in parts.items() if part is not None}

    def _handed(self, values: Tensor) -> Tensor:
        """Negated where the pose mirrors."""
        return values if self._mirror is None else torch.where(self._mirror, -values, values)

    def _linear(self, xy: Tensor) -> Tensor:
        """Where (..., 2) offsets from the centre go, before the shift."""
        x, y, cos, sin = self._handed(xy[..., 0]), xy[..., 1], self.angle.cos(), self.angle.sin()
        return torch.stack([cos * x + sin * y, cos * y - sin * x], dim=-1) * self.scale[..., None]

    def _sampling_grid(self, shape: Size, size: Size) -> Tensor:
        """What each of `shape` pixels reads in a frame of `size`, where -1 and 1 are its outer edges."""
        (rows, columns), (height, width) = shape, size
        x = (torch.arange(columns, device=self.angle.device) - (columns - 1) / 2) * (width / columns)
        y = (torch.arange(rows, device=self.angle.device) - (rows - 1) / 2) * (height / rows)
        if self._shift is not None:
            pixels = self._shift.reshape(-1, 2) * min(height, width)
            x, y = x - pixels[:, :1], y - pixels[:, 1:]
        cos, sin = (part / self.scale for part in (self.angle.cos(), self.angle.sin()))
        x_cos, x_sin, cos, sin = (part.reshape(-1, 1) for part in (self._handed(cos), self._handed(sin), cos, sin))
        from_x = torch.stack([x_cos * x * (2 / width), sin * x * (2 / height)], dim=-1)
        a_row_down = torch.cat([-x_sin * (2 / width), cos * (2 / height)], dim=-1).repeat(1, columns)
        # Whole rows at a time: broadcasting over a last axis of 2 is several times slower.
        return torch.addcmul(from_x.flatten(1)[:, None], y[..., None], a_row_down[:, None]).view(-1, rows, columns, 2)


def quarter_turn(count: int) -> Pose:
    return Pose(count * math.tau / 4)


def is_quarter_turn(pose: Pose, count: int) -> Tensor:
    """Whether each pose is this many quarter turns and nothing else, but for rounding."""
    return ~(quarter_turn(-count).to(pose.angle.device) @ pose).differs(degrees=1e-3, zoom=1 + 1e-6, shift=1e-6)
