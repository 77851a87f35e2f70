"""The pipelines' resamplers as tensor operations that one trace serves at every image size.

Pixels are (height, width, channels) bytes. Sizes and positions are float64 tensors in the order (y, x), so that no
Python branch depends on them. Each filter reads only the rows that it needs, and rounds where the original rounds.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mmcanon.geometry import LEAST_SIGMA, PIXEL_SIGMA, REACH, STEP_SLACK

SUPPORTS = {"bilinear": 1, "bicubic": 2}  # how far the filters of `resized` reach


def pair(values: Sequence[Any]) -> Tensor:
    """Unlike `torch.tensor`, this does not fix a traced size at its present value."""
    return torch.stack([torch.scalar_tensor(value, dtype=torch.float64) for value in values])


def lengths(size: Tensor) -> list[int]:
    """The reverse of `pair`."""
    found: list[Any] = [length.item() for length in size.long().unbind()]
    for length in found:
        torch._check(length >= 1)
    return found


def window(pixels: Tensor, corner: Tensor, size: Sequence[int]) -> Tensor:
    """The part of `size` that starts at `corner`. It is black beyond the picture."""
    for axis in (0, 1):
        wanted = _count(size[axis]) + corner[axis]
        nearest = _clamped(wanted, pair(pixels.shape[:2])[axis])
        is_inside = (wanted == nearest).view((-1, 1, 1) if axis == 0 else (1, -1, 1))
        pixels = torch.where(is_inside, pixels.index_select(axis, nearest.long()), pixels.new_zeros(()))
    return pixels


def resized(pixels: Tensor, size: Sequence[int], interpolation: str, is_pillow: bool) -> Tensor:
    """As Pillow or OpenCV resizes. Only Pillow widens its filter where the picture shrinks."""
    before = pair(pixels.shape[:2])
    steps = before / pair(size)
    widths = steps.clamp(min=1) if is_pillow else torch.ones_like(steps)
    reaches = SUPPORTS[interpolation] * widths
    counts = lengths((2 * reaches).ceil())
    pixels = pixels.transpose(0, 1)  # Pillow starts with the width
    for axis in (1, 0):
        centres = ((_count(size[axis]) + 0.5) * steps[axis] - 0.5)[:, None]
        taps = (centres - reaches[axis]).floor() + 1 + _count(counts[axis])
        nearest, distances = _clamped(taps, before[axis]), (taps - centres).abs() / widths[axis]
        weights = (1 - distances).clamp(min=0)
        if interpolation == "bicubic":
            weights = _cubic(distances, -0.5 if is_pillow else -0.75)
        if is_pillow:
            weights = weights * (taps == nearest)
        pixels = _mixed_rows(pixels, nearest, (weights / weights.sum(1, keepdim=True))[:, None])
        if is_pillow or axis == 0:
            pixels = _as_bytes(pixels.clamp(0, 255))
    return pixels.transpose(0, 1)


def warped(
    pixels: Tensor, size: Sequence[int], first: Tensor, steps: Tensor, padding_mode: str, rim: Tensor | int = 0
) -> Tensor:
    """As `Warp.warp_image` does when it reads `steps` apart from `first` on. See `geometry._resample._low_pass`.

    The picture is first given a `rim` of so many edge pixels. With constant padding, no read may lie beyond that.
    """
    whole = pair(pixels.shape[:2]) + 2 * rim
    first = first + rim
    last = first + steps * (pair(size) - 1).clamp(min=1)
    start = _clamped((first - steps - 1).floor(), whole)
    part = ((last + steps + 2).ceil().minimum(whole) - start).clamp(min=1)
    pixels, zoom = _averaged_blocks(pixels, start - rim, part, steps)
    first, steps, part = (first - start) * zoom, steps * zoom, pair(pixels.shape[:2])

    sigmas = PIXEL_SIGMA * (steps * steps - 1).clamp(min=1e-6).sqrt()
    radii = (REACH * sigmas).round().minimum(part) * (sigmas.max() > LEAST_SIGMA)
    counts, shares = lengths(2 * radii + 2), []
    for axis in (0, 1):  # blur only the two pixels on either side of each place
        places = (first[axis] + steps[axis] * _count(size[axis]))[:, None]
        places = _mirrored(places, part[axis]) if padding_mode == "reflect" else _clamped(places, part[axis])
        offsets = _count(counts[axis]) - radii[axis]
        kernels = _gaussian(offsets - _count(2)[:, None], sigmas[axis], radii[axis])
        pixels = _mixed_rows(pixels, _mirrored(places.floor() + offsets, part[axis]), kernels[None])
        shares.append((places - places.floor()).float())
    # Halves are common here. Unlike a matrix product, these steps round them the same way in every runtime.
    left, right = (pixels + 0.5).floor().reshape(size[0], 2, size[1], 2, pixels.shape[2]).unbind(3)
    top, bottom = (left + shares[1] * (right - left)).unbind(1)
    pixels = top + shares[0][..., None] * (bottom - top)
    # OpenCV 5 rounds halves up when it resizes with edge padding, and otherwise to the even number.
    return _as_bytes(pixels) if padding_mode == "edge" else pixels.round().to(torch.uint8)


def _averaged_blocks(pixels: Tensor, start: Tensor, part: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
    """Cuts out a part, shrinks it by about an odd factor that may be 1, and says by how much it was enlarged."""
    whole = pair(pixels.shape[:2])
    radius = (((steps.minimum(part).min() + STEP_SLACK) / 2 - 1) / 2).floor().clamp(min=0)
    block = 2 * radius + 1
    cells = ((part - 1) / block).ceil()
    zoom = cells.clamp(min=1) / (part - 1).clamp(min=1)
    *size, count = lengths(torch.cat([cells + 1, (block + radius.clamp(max=1))[None]]))
    for axis in (0, 1):
        places = (_count(size[axis]) / zoom[axis])[:, None]
        taps = places.floor() - radius + _count(count)
        weights = (radius + 1 - (taps - places).abs()).clamp(0, 1) / block
        taps = _clamped(_mirrored(taps, part[axis]) + start[axis], whole[axis])
        pixels = _mixed_rows(pixels, taps, weights[:, None])
    return _as_bytes(pixels), zoom


def _mixed_rows(pixels: Tensor, taps: Tensor, weights: Tensor) -> Tensor:
    """From each of (n, k) groups of rows, m new ones by (n or 1, m, k) weights. The result is transposed."""
    _, width, channels = pixels.shape
    rows = F.embedding(taps.long(), pixels.reshape(pixels.shape[0], width * channels)).float()
    mixed = torch.bmm(weights.float().expand(taps.shape[0], -1, -1), rows)
    return mixed.reshape(taps.shape[0] * weights.shape[1], width, channels).transpose(0, 1)


def _gaussian(offsets: Tensor, sigma: Tensor, radius: Tensor) -> Tensor:
    """In 256ths that add up to 1, as OpenCV has it for bytes."""
    weights = (-0.5 * (offsets / sigma) ** 2).exp() * (offsets.abs() <= radius)
    weights = 256 * weights / weights.sum(1, keepdim=True)
    totals = weights.cumsum(1)
    return (totals.round() - (totals - weights).round()) / 256


def _cubic(distances: Tensor, slope: float) -> Tensor:
    """Keys' kernel."""
    near, far = distances.clamp(max=1), distances.clamp(1, 2)
    return ((slope + 2) * near - slope - 3) * near * near + 1 + slope * (((far - 5) * far + 8) * far - 4)


def _count(length: int) -> Tensor:
    return torch.arange(length).double()


def _clamped(places: Tensor, length: Tensor) -> Tensor:
    return places.clamp(min=0).minimum(length - 1)


def _mirrored(places: Tensor, length: Tensor) -> Tensor:
    return (length - 1 - (length - 1 - places.abs()).abs()).abs().minimum(length - 1)


def _as_bytes(pixels: Tensor) -> Tensor:
    return (pixels + 0.5).to(torch.uint8)
