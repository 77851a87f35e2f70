"""A Möbius map or a homography for each image of a batch, given or drawn, on the batch's device."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from mmcanon.errors import InputError
from mmcanon.geometry import (
    HORIZON,
    Fill,
    Homography,
    Mobius,
    MobiusDistribution,
    TiltDistribution,
    Warp,
    check_fill,
    check_padding_mode,
    fill_per_channel,
    grid_sample,
)

Coefficient = complex | Sequence[complex] | Tensor

_TORCH_MODES = {"constant": "zeros", "edge": "border", "reflect": "reflection"}


def warp_batch(
    images: Tensor,
    c: Coefficient,
    *,
    a: Coefficient = 1,
    b: Coefficient = 0,
    d: Coefficient = 1,
    padding_mode: str = "constant",
    fill: Fill = 0,
    compiled: bool = False,
) -> Tensor:
    """Apply `Mobius(a=a[i], b=b[i], c=c[i], d=d[i])` to each image of a batch, on its device.

    Gradients reach the images and the coefficients. Positions are float32 or better under any autocast.

    Args:
        images: An (n, channels, h, w) batch.
        c: One complex number or n of them, as are `a`, `b` and `d`. It sets the view's direction and strength.
        padding_mode: What lies beyond the frame: `'constant'`, `'edge'` or `'reflect'`.
        fill: The constant, as one value or one for each channel.
        compiled: Fuse the grid and the sampling with `torch.compile`.

    Returns:
        A batch of the same shape and type.

    Examples:
        >>> warp_batch(torch.ones(2, 3, 8, 8), c=[0.3, -0.2j]).shape
        torch.Size([2, 3, 8, 8])
    """
    maps = _coefficients((a, b, c, d), len(images), _real_type(images).to_complex())
    moved = (maps[0] != maps[3]) | (maps[1] != 0) | (maps[2] != 0)
    return _warp_rows(images, maps.T, moved, _separate_mobius, None, padding_mode, fill, compiled)


def warp_batch_homography(
    images: Tensor,
    matrices: Tensor | ArrayLike,
    *,
    padding_mode: str = "constant",
    fill: Fill = 0,
    compiled: bool = False,
) -> Tensor:
    """Apply `Homography(matrices[i])` to each image of a batch, in the manner of `warp_batch`.

    Args:
        images: An (n, channels, h, w) batch.
        matrices: (n, 3, 3), or one 3 x 3 matrix for all images.
        padding_mode: What lies beyond the frame: `'constant'`, `'edge'` or `'reflect'`.
        fill: The constant, as one value or one for each channel.
        compiled: Fuse the grid and the sampling with `torch.compile`.

    Returns:
        A batch of the same shape and type.

    Examples:
        >>> warp_batch_homography(torch.ones(2, 3, 8, 8), [[1, 0, 0], [0, 0.5, 0], [0, 0.4, 1]]).shape
        torch.Size([2, 3, 8, 8])
    """
    maps = _sampling_matrices(matrices, len(images), _real_type(images))
    if padding_mode == "reflect":
        reach = maps.new_tensor([images.shape[3] - 1, images.shape[2] - 1]) / max(images.shape[2:])
        nearest = maps[:, 2, 2] - (maps[:, 2, :2].abs() * reach).sum(dim=1)
        _refuse({"has its horizon in the frame, so mirror padding would need endless copies": nearest < HORIZON})
    moved = (maps != torch.eye(3, device="cpu")).flatten(1).any(dim=1)
    return _warp_rows(images, maps, moved, _separate_homography, HORIZON, padding_mode, fill, compiled)


def _real_type(images: Tensor) -> torch.dtype:
    if images.ndim != 4:
        raise InputError(f"A batch has shape (n, channels, h, w), not {tuple(images.shape)}")
    return torch.float64 if images.dtype == torch.float64 else torch.float32


def _warp_rows(
    images: Tensor,
    maps: Tensor,
    moved: Tensor,
    separate: Callable[[Tensor, int, int], tuple[Tensor, Tensor]],
    least_denominator: float | None,
    padding_mode: str,
    fill: Fill,
    compiled: bool,
) -> Tensor:
    """Both numerators and the denominator of a sampling grid are f(x) + g(y): `separate` gives f and g."""
    mode, fills = _TORCH_MODES[check_padding_mode(padding_mode)], fill_per_channel(fill, images.shape[1])
    real, read = _real_type(images), _compiled_read() if compiled else _read

    def warp(pixels: Tensor, their_maps: Tensor) -> Tensor:
        by_column, by_row = (part.to(pixels.device) for part in separate(their_maps, *pixels.shape[2:]))
        outside = by_row.new_tensor(fills)[:, None, None] if any(fills) and padding_mode == "constant" else None
        warped = read(pixels.to(real), by_column, by_row, least_denominator, mode, outside)
        return (warped if pixels.is_floating_point() else warped.round()).to(pixels.dtype)

    # Images under the identity are copied, which is exact and quicker, unless their maps are being learned.
    if maps.requires_grad or moved.all():
        return warp(images, maps)
    result = images.int() if images.dtype == torch.uint16 else images.clone()  # torch cannot assign to rows of uint16
    if moved.any():
        rows = moved.nonzero()[:, 0]
        result[rows] = warp(result[rows], maps[rows])
    return result.to(images.dtype)


def _coefficients(values: Sequence[Coefficient], count: int, dtype: torch.dtype) -> Tensor:
    """(4, count), checked. They stay on the CPU, since not every device has complex numbers."""
    rows = [torch.as_tensor(value, dtype=dtype, device="cpu").reshape(-1) for value in values]
    for name, row in zip("abcd", rows, strict=True):
        if len(row) not in (1, count):
            raise InputError(f"{name} has {len(row)} values for {count} images")
    maps = torch.stack([row.expand(count) for row in rows])
    a, b, c, d = maps.detach()
    faults = {
        "is not finite": ~maps.isfinite().all(dim=0),
        "is singular": a * d == b * c,
        "has its pole in the frame": torch.view_as_real(d / c).abs().amax(dim=1) <= 1,
    }
    _refuse(faults)
    return maps


def _sampling_matrices(values: Tensor | ArrayLike, count: int, dtype: torch.dtype) -> Tensor:
    """(count, 3, 3), checked, on the CPU."""
    matrices = torch.as_tensor(values if isinstance(values, Tensor) else np.array(values), dtype=dtype, device="cpu")
    if matrices.shape not in ((3, 3), (1, 3, 3), (count, 3, 3)):
        raise InputError(f"{count} images take matrices of shape ({count}, 3, 3), not {tuple(matrices.shape)}")
    matrices = matrices.expand(count, 3, 3)
    last = matrices[:, 2:, 2:].detach()
    inverses, singular = torch.linalg.inv_ex(matrices / last.where(last != 0, 1))
    _refuse({"is not finite": ~matrices.isfinite().flatten(1).all(dim=1), "is singular": singular != 0})
    return inverses


def _refuse(faults: dict[str, Tensor]) -> None:
    for fault, found in faults.items():
        if found.any():
            raise InputError(f"The map of image {found.nonzero()[0].item()} {fault}")


def _separate_homography(maps: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    longer = max(height, width)
    x, y = (
        (2 * torch.arange(length, dtype=maps.dtype, device="cpu")[:, None] - (length - 1)) / longer
        for length in (width, height)
    )
    to_grid = maps.new_tensor([longer / max(width - 1, 1), longer / max(height - 1, 1), 1])
    along_x, along_y, at_centre = (column[:, None] * to_grid for column in maps.unbind(2))
    return along_x * x, along_y * y + at_centre


def _separate_mobius(maps: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    a, b, c, d = maps.T[..., None]
    x, y = (
        (2 * torch.arange(length, dtype=a.real.dtype, device="cpu") - (length - 1)) / max(length - 1, 1)
        for length in (width, height)
    )

    def terms(z: Tensor) -> Tensor:
        below = c * z + d
        above = (a * z + b) * below.conj()
        return torch.stack([above.real, above.imag, below.real.square() + below.imag.square()], dim=-1)

    return terms(x) - terms(x.new_zeros(1)), terms(1j * y)


def _read(
    images: Tensor, by_column: Tensor, by_row: Tensor, least: float | None, mode: str, outside: Tensor | None
) -> Tensor:
    across, down = by_column[:, None], by_row[:, :, None]
    below = across[..., 2:] + down[..., 2:]
    grid = (across[..., :2] + down[..., :2]) / (below if least is None else below.clamp(min=least))
    if outside is None:
        return grid_sample(images, grid, padding_mode=mode, align_corners=True)
    return grid_sample(images - outside, grid, align_corners=True) + outside


@functools.cache
def _compiled_read() -> Callable[..., Tensor]:
    return torch.compile(_read, fullgraph=True)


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
        size = images.shape[-2], images.shape[-1]
        if not self.training:
            return (images, [Warp.identity(size)] * len(images)) if return_warps else images
        warped, views = self._distort(images)
        return (warped, [view.as_warp(size) for view in views]) if return_warps else warped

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


def uniform(count: int) -> np.ndarray:
    """From torch's global generator, which data loaders seed anew for each worker and epoch."""
    return torch.rand(count, dtype=torch.float32, device="cpu").numpy()
