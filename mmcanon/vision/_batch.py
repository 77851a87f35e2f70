"""A Möbius map for each image of a batch, on the batch's device."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.errors import InputError
from mmcanon.geometry import Mobius, MobiusDistribution
from mmcanon.geometry._read import Fill, check_fill, check_padding_mode, fill_per_channel

from ._random import uniform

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
    """Apply `Mobius(a=a[i], b=b[i], c=c[i], d=d[i])` to each of (n, channels, h, w) images.

    Each coefficient is one number or n. Gradients reach the images and the coefficients. The type is kept, and
    positions are float32 or better under any autocast. `compiled` fuses the grid and the read with `torch.compile`.

    >>> warp_batch(torch.ones(2, 3, 8, 8), c=[0.3, -0.2j]).shape
    torch.Size([2, 3, 8, 8])
    """
    if images.ndim != 4:
        raise InputError(f"A batch has shape (n, channels, h, w), not {tuple(images.shape)}")
    check_padding_mode(padding_mode)
    real = torch.float64 if images.dtype == torch.float64 else torch.float32
    maps = _coefficients((a, b, c, d), len(images), real.to_complex())
    fills = fill_per_channel(fill, images.shape[1])
    read = _compiled_read() if compiled else _read

    def warp(pixels: Tensor, coefficients: Tensor) -> Tensor:
        by_column, by_row = (part.to(pixels.device) for part in _separate(coefficients, *pixels.shape[2:]))
        outside = by_row.new_tensor(fills)[:, None, None] if any(fills) and padding_mode == "constant" else None
        warped = read(pixels.to(real), by_column, by_row, _TORCH_MODES[padding_mode], outside)
        return (warped if pixels.is_floating_point() else warped.round()).to(pixels.dtype)

    # Images under the identity are copied, which is exact and quicker, unless their coefficients are being learned.
    moved = (maps[0] != maps[3]) | (maps[1] != 0) | (maps[2] != 0) | maps.requires_grad
    if moved.all():
        return warp(images, maps)
    result = images.int() if images.dtype == torch.uint16 else images.clone()  # torch cannot assign to rows of uint16
    if moved.any():
        rows = moved.nonzero()[:, 0]
        result[rows] = warp(result[rows], maps[:, rows])
    return result.to(images.dtype)


class RandomBatchMobius(nn.Module):
    """`RandomMobius` for (n, channels, h, w) images on any device, with a draw for each. Idle in `eval()` mode."""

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
        super().__init__()
        self._views = MobiusDistribution(p, magnitude, d, views)
        check_fill(fill)
        self._padding_mode, self._fill, self._compiled = check_padding_mode(padding_mode), fill, compiled

    def forward(self, images: Tensor) -> Tensor:
        if not self.training:
            return images
        c, d = self._views.draw_coefficients(len(images), uniform)
        return warp_batch(
            images,
            torch.from_numpy(c),
            d=torch.from_numpy(d),
            padding_mode=self._padding_mode,
            fill=self._fill,
            compiled=self._compiled,
        )

    def extra_repr(self) -> str:
        return f"{self._views}, padding_mode={self._padding_mode!r}, fill={self._fill}"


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
    for fault, found in faults.items():
        if found.any():
            raise InputError(f"The map of image {found.nonzero()[0].item()} {fault}")
    return maps


def _separate(maps: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Both numerators and the denominator of the sampling grid are f(x) + g(y). Returns (n, w, 3) and (n, h, 3)."""
    a, b, c, d = maps[..., None]
    x, y = (
        (2 * torch.arange(length, dtype=a.real.dtype, device="cpu") - (length - 1)) / max(length - 1, 1)
        for length in (width, height)
    )

    def terms(z: Tensor) -> Tensor:
        below = c * z + d
        above = (a * z + b) * below.conj()
        return torch.stack([above.real, above.imag, below.real.square() + below.imag.square()], dim=-1)

    return terms(x) - terms(x.new_zeros(1)), terms(1j * y)


def _read(images: Tensor, by_column: Tensor, by_row: Tensor, mode: str, outside: Tensor | None) -> Tensor:
    across, down = by_column[:, None], by_row[:, :, None]
    grid = (across[..., :2] + down[..., :2]) / (across[..., 2:] + down[..., 2:])
    if outside is None:
        return F.grid_sample(images, grid, padding_mode=mode, align_corners=True)
    return F.grid_sample(images - outside, grid, align_corners=True) + outside


@functools.cache
def _compiled_read() -> Callable[..., Tensor]:
    return torch.compile(_read, fullgraph=True)
