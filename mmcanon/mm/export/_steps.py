"""The steps of a test pipeline in a form that can be traced, and in words."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.files import without_local_paths
from mmcanon.mm.tasks import Framed
from mmcanon.mm.transforms import Step

from ._resampling import SUPPORTS, lengths, pair, resized, warped, window

_PACKING = ("mmpretrain.PackInputs", "mmcanon.PackCrowdInputs")

Moved = tuple[Tensor, Tensor | float, Tensor | float]  # the pixels, and the scale and shift as in `Framed`


class _Traced(NamedTuple):
    apply: Callable[[Any, Tensor], Moved]
    words: str  # to be filled in from the step
    is_possible: Callable[[Any], bool] = lambda step: True


def refusal(cause: str) -> InputError:
    return InputError(f"{cause}, so the file cannot take photos: export it for prepared images with --size H W")


def require_traceable(steps: Sequence[Step]) -> None:
    """`steps` are those that follow loading."""
    for step in steps[:-1]:
        if _name(step) not in _STEPS:
            raise refusal(f"The test pipeline's {type(step).__name__} cannot be exported")
        if not _STEPS[_name(step)].is_possible(step):
            raise refusal(f"The test pipeline's {type(step).__name__} cannot be exported with these settings")
    if _name(steps[-1]) not in _PACKING:
        raise refusal(f"The test pipeline's {type(steps[-1]).__name__} cannot be exported")


def prepared(photos: Tensor, steps: Sequence[Step]) -> Framed:
    """What the steps make of (batch, height, width, 3) bytes."""
    batch, height, width, _ = photos.shape
    pixels = photos.permute(1, 2, 0, 3).reshape(height, width, batch * 3)
    scale, shift = pair([1, 1]), pair([0, 0])
    for step in steps:
        pixels, zoom, move = _STEPS[_name(step)].apply(step, pixels)
        scale, shift = scale * zoom, shift * zoom + move
    images = pixels.reshape(*pixels.shape[:2], batch, 3).permute(2, 3, 0, 1).float()
    return Framed(images.contiguous(), scale.flip(0).float(), shift.flip(0).float())


def in_words(step: Step) -> str:
    if traced := _STEPS.get(_name(step)):
        return traced.words.format(step)
    return without_local_paths(f"Do as MMPretrain's {step!r}")


def _name(step: Step) -> str:
    """Of its own class, since a subclass may do anything."""
    return f"{type(step).__module__.partition('.')[0]}.{type(step).__name__}"


def _square_resize(step: Any, pixels: Tensor) -> Moved:
    size = pair(pixels.shape[:2])
    scale = (pair([step.size] * 2) / size.min()).float().double()  # a pose holds float32
    first = (size - 1) / 2 - (step.size - 1) / 2 / scale
    rim = (size.min() < 2 * step.size).double() if step.padding_mode == "constant" else 0
    square = warped(pixels, (step.size, step.size), first, 1 / scale, step.padding_mode, rim)
    return square, scale, (step.size - size * scale) / 2


def _circular_mask(step: Any, pixels: Tensor) -> Moved:
    size = pair(pixels.shape[:2]).float()
    y, x = (torch.arange(pixels.shape[axis]) - (size[axis] - 1) / 2 for axis in (0, 1))
    weights = (size.min() / 2 - ((y * y)[:, None] + x * x).sqrt()).clamp(0, 1)
    return (pixels.float() * weights[..., None]).round().to(torch.uint8), 1, 0


def _letterbox(step: Any, pixels: Tensor) -> Moved:
    frame = pair(step.size)
    pixels, scale, _ = _scaled(pixels, (frame / pair(pixels.shape[:2])).min())
    corner = ((frame - pair(pixels.shape[:2])) / 2).floor()
    return window(pixels, -corner, step.size), scale, corner


def _crowd_scale(step: Any, pixels: Tensor) -> Moved:
    factor, max_side = step.scales.factor[0], step.scales.max_side
    if factor == 1 and max_side is None:
        return pixels, 1, 0
    factors = torch.tensor([factor] * 2, dtype=torch.float64)
    if max_side is not None:
        factors = factors.minimum(pair([max_side] * 2) / pair(pixels.shape[:2]).max())
    return _scaled(pixels, factors)


def _scaled(pixels: Tensor, factor: Tensor) -> Moved:
    """As `Warp.resize` does, to the nearest whole size."""
    before = pair(pixels.shape[:2])
    after = (before * factor).round().clamp(min=1)
    steps = before / after
    return warped(pixels, lengths(after), (steps - 1) / 2, steps, "edge"), after / before, 0


def _resize_edge(step: Any, pixels: Tensor) -> Moved:
    size = pair(pixels.shape[:2])
    edge = {"short": size.min, "long": size.max, "height": lambda: size[0], "width": lambda: size[1]}[step.edge]()
    return _resized(step, pixels, lengths((step.scale * size / edge).floor()))


def _resize(step: Any, pixels: Tensor) -> Moved:
    if not step.keep_ratio:
        return _resized(step, pixels, step.scale[::-1])
    size = pair(pixels.shape[:2])
    factor = (pair(sorted(step.scale)) / torch.stack([size.min(), size.max()])).min()
    return _resized(step, pixels, lengths((size * factor + 0.5).floor()))


def _resized(step: Any, pixels: Tensor, size: Sequence[int]) -> Moved:
    return resized(pixels, size, step.interpolation, step.backend == "pillow"), pair(size) / pair(pixels.shape[:2]), 0


def _center_crop(step: Any, pixels: Tensor) -> Moved:
    size = step.crop_size[::-1]
    corner = ((pair(pixels.shape[:2]) - pair(size)) / 2).round()
    return window(pixels, corner, size), 1, -corner


_STEPS = {
    "mmcanon.CircularMask": _Traced(
        _circular_mask,
        "Multiply each pixel by clip(min(height, width) / 2 - r, 0, 1), r being its distance from the centre",
    ),
    "mmcanon.CrowdScale": _Traced(
        _crowd_scale,
        "Resize by {0.scales.factor[0]}, with antialiasing (longest side allowed: {0.scales.max_side})",
        lambda step: step.scales.factor[0] == step.scales.factor[1],
    ),
    "mmcanon.Letterbox": _Traced(
        _letterbox, "Resize to fit {0.size[0]} x {0.size[1]} pixels, with antialiasing, and centre on black"
    ),
    "mmcanon.SquareResize": _Traced(
        _square_resize, "Resize the shorter side to {0.size} pixels, with antialiasing, and keep the middle square"
    ),
    "mmcv.CenterCrop": _Traced(
        _center_crop, "Keep the middle {0.crop_size[1]} x {0.crop_size[0]} pixels", lambda step: not step.auto_pad
    ),
    "mmcv.Resize": _Traced(
        _resize,
        "Do as MMPretrain's {0!r}",
        lambda step: step.interpolation in SUPPORTS and step.scale is not None,
    ),
    "mmpretrain.ResizeEdge": _Traced(
        _resize_edge,
        "Resize the {0.edge} edge to {0.scale} pixels ({0.backend}, {0.interpolation})",
        lambda step: step.interpolation in SUPPORTS,
    ),
}
