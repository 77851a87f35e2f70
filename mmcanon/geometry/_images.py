"""One warp on any kind of image, which comes back as the kind that it was."""

from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ._distortion import WarpParams
from ._remap import Fill, fill_per_channel
from ._warp import Warp

_ZERO_IS_NOT_BLACK = ("CMYK", "YCbCr", "LAB")


def warp_any(image: Any, params: WarpParams, *, has_alpha: bool = False) -> Any:
    """Warp a PIL image of any mode, an (h, w, ...) array or a (..., h, w) tensor of any depth.

    Colour is weighted by alpha, so that what hides under transparent pixels stays out of the edges. A PIL image says
    whether it has alpha. For the others, `has_alpha` says that their last channel is.
    """
    if isinstance(image, Image.Image):
        return _warp_pil(image, params)
    if isinstance(image, Tensor):
        return _warp_tensor(image, params, has_alpha)
    return _warp_array(image, params, params.fill, has_alpha)


def moves_whole_pixels(warp: Warp) -> bool:
    """Whether it only mirrors the frame and turns it by quarters, so that every pixel keeps its value."""
    if (matrix := warp.matrix) is None or matrix[2, :2].any() or sorted(abs(matrix[:2, :2]).flat) != [0, 0, 1, 1]:
        return False
    corners = warp.warp_points([[0, 0], [warp.input_size[1] - 1, warp.input_size[0] - 1]])
    return np.sort(corners, axis=0).tolist() == [[0, 0], [warp.output_size[1] - 1, warp.output_size[0] - 1]]


def pil_like(pixels: np.ndarray, original: Image.Image) -> Image.Image:
    """New pixels with the mode, palette and `info` of the original."""
    if original.mode == "1":
        image = Image.fromarray(pixels)
    else:
        image = Image.frombytes(original.mode, pixels.shape[1::-1], np.ascontiguousarray(pixels).data)
    if original.mode in ("P", "PA") and original.palette is not None:
        image.putpalette(original.getpalette(original.palette.mode) or [], original.palette.mode)
    image.info = original.info.copy()
    return image


def _warp_array(pixels: np.ndarray, params: WarpParams, fill: Fill, has_alpha: bool) -> np.ndarray:
    if params.view is None and moves_whole_pixels(params.warp):
        return params.warp.warp_mask(pixels)
    if not has_alpha:
        return params.image(pixels, fill)
    *colour, alpha = fill_per_channel(fill, pixels.shape[2])
    weighted = pixels.astype(np.promote_types(pixels.dtype, np.float32))
    weighted[..., :-1] *= weighted[..., -1:]
    weighted = params.image(weighted, [*(level * alpha for level in colour), alpha])
    weighted[..., :-1] /= weighted[..., -1:].clip(min=1e-6)
    if pixels.dtype.kind in "iu":
        weighted.round(out=weighted).clip(0, np.iinfo(pixels.dtype).max, out=weighted)
    return weighted.astype(pixels.dtype)


def _warp_pil(image: Image.Image, params: WarpParams) -> Image.Image:
    fill = params.fill
    if image.mode in _ZERO_IS_NOT_BLACK and isinstance(fill, int | float):
        fill = np.asarray(Image.new("RGB", (1, 1), (round(fill),) * 3).convert(image.mode))[0, 0].tolist()
    if image.mode == "RGB":
        # Pillow keeps a fourth byte with each pixel and OpenCV is quickest with one, so it stays in place.
        pixels = _warp_array(_padded_pixels(image), params, [*fill_per_channel(fill, 3), 255], has_alpha=False)
        warped = Image.frombytes("RGB", (pixels.shape[1], pixels.shape[0]), pixels.data, "raw", "RGBX")
        warped.info = image.info.copy()
        return warped
    if image.mode == "1":
        return pil_like(params.warp.warp_mask(np.asarray(image), params.padding_mode, fill), image)
    if image.mode in ("P", "PA") and not moves_whole_pixels(params.warp):
        return _warp_palette(image, params)
    return pil_like(_warp_array(np.asarray(image), params, fill, image.mode in ("LA", "RGBA")), image)


def _warp_tensor(image: Tensor, params: WarpParams, has_alpha: bool) -> Tensor:
    """All frames of a video get the same warp."""
    planes = (image.float() if image.dtype == torch.bfloat16 else image).numpy(force=True)
    planes = planes.reshape(-1, *image.shape[-2:])
    channels = image.shape[-3] if image.ndim > 2 else 1
    fill = fill_per_channel(params.fill, channels) * (len(planes) // channels)
    result = np.empty((len(planes), *params.warp.output_size), planes.dtype)
    if len(planes) == 3 and planes.dtype in (np.uint8, np.float32) and planes.flags.c_contiguous:
        # OpenCV interleaves and splits channels many times faster than a strided copy does.
        cv2.split(_warp_array(cv2.merge(list(planes)), params, fill, has_alpha), list(result))
    else:
        result[:] = _warp_array(planes.transpose(1, 2, 0), params, fill, has_alpha).transpose(2, 0, 1)
    return torch.from_numpy(result.reshape(*image.shape[:-2], *result.shape[1:])).to(image)


def _warp_palette(image: Image.Image, params: WarpParams) -> Image.Image:
    """Palette entries cannot be mixed, so each pixel takes the nearest one."""
    bands = "RGBA" if image.palette and image.palette.mode == "RGBA" else "RGB"
    palette: np.ndarray = np.reshape(image.getpalette(bands) or [], (-1, len(bands)))
    colour = [*fill_per_channel(params.fill, 3), 255][: len(bands)]
    if len(palette) < 256 and colour not in palette.tolist():
        palette = np.vstack([palette, colour])
    entry = int(np.square(palette - colour).sum(axis=1).argmin())
    fill: Fill = entry if image.mode == "P" else (entry, 0)
    warped = pil_like(params.warp.warp_mask(np.asarray(image), params.padding_mode, fill), image)
    warped.putpalette(palette.astype(np.uint8).tobytes(), bands)
    return warped


def _padded_pixels(image: Image.Image) -> np.ndarray:
    """(h, w, 4), copied once. `tobytes` copies twice, and its fresh memory costs a large image more than the warp."""
    pixels = np.empty((image.height, image.width, 4), np.uint8)
    image.load()
    Image.frombuffer("RGBX", image.size, pixels, "raw", "RGBX", 0, 1).im.paste(image.im, (0, 0, *image.size))
    return pixels
