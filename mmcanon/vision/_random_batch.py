"""Random transforms for a batch on any device, with a draw for each image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmcanon.geometry import (
    Fill,
    Homography,
    Mobius,
    MobiusDistribution,
    TiltDistribution,
    Warp,
    check_fill,
    check_padding_mode,
)

from ._batch import warp_batch, warp_batch_homography
from ._random import uniform


class _RandomBatch(nn.Module):
    def __init__(self, views: Any, padding_mode: str, fill: Fill, compiled: bool) -> None:
        super().__init__()
        check_fill(fill)
        self._views = views
        self._options: dict[str, Any] = {
            "padding_mode": check_padding_mode(padding_mode),
            "fill": fill,
            "compiled": compiled,
        }

    def forward(self, images: Tensor, return_warps: bool = False) -> Any:
        """With `return_warps`, each image's `Warp` comes too, to move its labels with."""
        if not self.training:
            return (images, [Warp.identity(_size(images))] * len(images)) if return_warps else images
        warped, views = self._distort(images)
        return (warped, [view.as_warp(_size(images)) for view in views]) if return_warps else warped

    def _distort(self, images: Tensor) -> tuple[Tensor, Any]:
        raise NotImplementedError

    def extra_repr(self) -> str:
        return f"{self._views}, padding_mode={self._options['padding_mode']!r}, fill={self._options['fill']}"


class RandomBatchMobius(_RandomBatch):
    """`RandomMobius` (Chhipa et al.) for a batch on any device, with a draw for each image.

    It takes and returns (n, channels, h, w) images. In `eval()` mode it leaves them as they are.

    Args:
        p: The probability that an image is distorted.
        magnitude: The strength |c|, as one value or a range to draw from.
        d: Below 1, the picture also shrinks.
        padding_mode: What lies beyond the frame: `'constant'`, `'edge'` or `'reflect'`.
        fill: The constant, as one value or one for each channel.
        views: The sides or corners to enlarge, one of which is drawn each time.
        compiled: Fuse the grid and the sampling with `torch.compile`.
    """

    def __init__(
        self,
        p: float = 0.6,
        magnitude: float | Sequence[float] = (0.2, 0.3),
        d: complex = 1,
        padding_mode: str = "constant",
        fill: Fill = 0,
        views: str | Sequence[str] = Mobius.VIEWS,
        compiled: bool = False,
    ) -> None:
        super().__init__(MobiusDistribution(p, magnitude, d, views), padding_mode, fill, compiled)

    def _distort(self, images: Tensor) -> tuple[Tensor, Any]:
        c, d = self._views.draw_coefficients(len(images), uniform)
        views = (Mobius(c=one_c, d=one_d) for one_c, one_d in zip(c, d, strict=True))  # built only if asked for
        return warp_batch(images, torch.from_numpy(c), d=torch.from_numpy(d), **self._options), views


class RandomBatchHomography(_RandomBatch):
    """`RandomHomography` for a batch on any device, with a draw for each image.

    It takes and returns (n, channels, h, w) images. In `eval()` mode it leaves them as they are.

    Args:
        p: The probability that an image is tilted.
        degrees: The tilt, as one value or a range to draw from.
        focal_length: In halves of the image's longer side, as one value or a range.
        axis: The line that the picture turns about, in degrees from the horizontal, as one value or a range.
        padding_mode: What lies beyond the frame: `'constant'`, `'edge'` or `'reflect'`.
        fill: The constant, as one value or one for each channel.
        compiled: Fuse the grid and the sampling with `torch.compile`.
    """

    def __init__(
        self,
        p: float = 0.6,
        degrees: float | Sequence[float] = (0, 55),
        focal_length: float | Sequence[float] = (1.3, 4),
        axis: float | Sequence[float] = (0, 360),
        padding_mode: str = "constant",
        fill: Fill = 0,
        compiled: bool = False,
    ) -> None:
        super().__init__(TiltDistribution(p, degrees, focal_length, axis), padding_mode, fill, compiled)

    def _distort(self, images: Tensor) -> tuple[Tensor, Any]:
        mirrored, untouched = self._options["padding_mode"] == "reflect", Homography()
        views = [self._views.draw(uniform, hide_horizon=mirrored) or untouched for _ in range(len(images))]
        matrices = np.reshape([view.matrix for view in views], (-1, 3, 3))
        return warp_batch_homography(images, torch.from_numpy(matrices), **self._options), views


def _size(images: Tensor) -> tuple[int, int]:
    return images.shape[-2], images.shape[-1]
