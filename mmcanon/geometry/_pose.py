"""How a picture is turned and enlarged about its centre."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional as F

from ._resample import Size
from ._warp import Warp


class Pose:
    """A counter-clockwise turn in radians and an enlargement, for one image or for each of a batch.

    A pose says what was done to the input, so its inverse aligns it. Both parts are float32 tensors
    of one shape, and the angle is kept within half a turn either way.

    >>> round(float((Pose.from_degrees(170) @ Pose.from_degrees(30)).degrees))
    -160
    """

    def __init__(self, angle: Tensor | ArrayLike = 0.0, scale: Tensor | ArrayLike = 1.0) -> None:
        turn = torch.as_tensor(angle, dtype=torch.float32)
        turn = turn - math.tau * torch.round(turn / math.tau)
        zoom = torch.as_tensor(scale, dtype=torch.float32, device=turn.device)
        self.angle, self.scale = torch.broadcast_tensors(turn, zoom)

    @classmethod
    def from_degrees(cls, degrees: Tensor | ArrayLike, scale: Tensor | ArrayLike = 1.0) -> Pose:
        return cls(torch.as_tensor(degrees, dtype=torch.float32).deg2rad(), scale)

    @property
    def degrees(self) -> Tensor:
        return self.angle.rad2deg()

    def inverse(self) -> Pose:
        return Pose(-self.angle, 1 / self.scale)

    def __matmul__(self, first: Pose) -> Pose:
        return Pose(self.angle + first.angle, self.scale * first.scale)

    def __len__(self) -> int:
        return len(self.angle)

    def __bool__(self) -> bool:
        return True  # otherwise `if pose:` would ask a single pose for its length

    def __getitem__(self, index: Any) -> Pose:
        return Pose(self.angle[index], self.scale[index])

    def __repr__(self) -> str:
        return f"Pose(degrees={self.degrees.detach()}, scale={self.scale.detach()})"

    def detach(self) -> Pose:
        return Pose(self.angle.detach(), self.scale.detach())

    def to(self, device: torch.device | str) -> Pose:
        return Pose(self.angle.to(device), self.scale.to(device))

    def as_warp(self, size: Size, output_size: Size | None = None) -> Warp:
        """This single pose on an image of `size`, centred in `output_size` (by default the same)."""
        if self.angle.numel() != 1:
            raise ValueError(f"One image takes one pose, not {self.angle.numel()}: index the poses first")
        angle, scale = self.angle.item(), self.scale.item()
        cos, sin = scale * math.cos(angle), scale * math.sin(angle)
        return Warp.about_centre(size, output_size or size, [[cos, sin], [-sin, cos]])

    def warp_points(self, xy: ArrayLike, size: Size) -> np.ndarray:
        """Where this single pose takes the (n, 2) points of an image of `size`."""
        return self.as_warp(size).warp_points(xy)

    def warp_image(self, image: np.ndarray, padding_mode: str = "constant", fill: float = 0) -> np.ndarray:
        """Apply this single pose to an (h, w) or (h, w, channels) array."""
        return self.as_warp(image.shape[:2]).warp_image(image, padding_mode, fill)

    def warp_batch(self, images: Tensor, fill: Tensor | float = 0.0) -> Tensor:
        """Apply one pose to each of (n, channels, h, w) float images, differentiably and in float32.

        `fill` is what lies outside the frame: a number, or one for each channel.
        """
        if not images.is_floating_point():
            raise TypeError(f"warp_batch takes float images, not {images.dtype}")
        with torch.autocast(images.device.type, enabled=False):
            outside = torch.as_tensor(fill, dtype=torch.float32, device=images.device).reshape(-1, 1, 1)
            grid = self.to(images.device)._sampling_grid(*images.shape[-2:]).expand(images.shape[0], -1, -1, -1)
            warped = F.grid_sample(images.float() - outside, grid, align_corners=False).add_(outside)
        return warped.to(images.dtype)

    def _sampling_grid(self, height: int, width: int) -> Tensor:
        """What each output pixel reads, where -1 and 1 are the frame's outer edges."""
        x, y = (torch.arange(length, device=self.angle.device) - (length - 1) / 2 for length in (width, height))
        cos, sin = ((part / self.scale).reshape(-1, 1) for part in (self.angle.cos(), self.angle.sin()))
        from_x = torch.stack([cos * x * (2 / width), sin * x * (2 / height)], dim=-1)
        a_row_down = torch.cat([-sin * (2 / width), cos * (2 / height)], dim=-1).repeat(1, width)
        # Whole rows at a time: broadcasting over a last axis of 2 is several times slower.
        return torch.addcmul(from_x.flatten(1)[:, None], y[:, None], a_row_down[:, None]).view(-1, height, width, 2)
