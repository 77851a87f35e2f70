"""One drawn warp on each kind of image, which comes back as the kind that it was."""

from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as F

from mmcanon.geometry import Fill, Homography, WarpParams, fill_per_channel

from ._batch import warp_batch, warp_batch_homography

_ZERO_IS_NOT_BLACK = ("CMYK", "YCbCr", "LAB")


def warp_image(image: Any, params: WarpParams) -> Any:
    if isinstance(image, np.ndarray):
        return params.image(image)
    if isinstance(image, Image.Image):
        return _warp_pil(image, params)
    warped = _warp_tensor(image, params)
    return tv_tensors.wrap(warped, like=image) if isinstance(image, tv_tensors.TVTensor) else warped


def warp_pil_labels(image: Image.Image, params: WarpParams, fill: float) -> Image.Image:
    """Classes are never mixed, and a palette stays as it is."""
    classes = params.label_map(np.asarray(image), fill)
    warped = Image.fromarray(classes) if image.mode == "1" else _from_array(classes, image.mode)
    if image.palette is not None:
        warped.putpalette(image.getpalette(image.palette.mode) or [], image.palette.mode)
    warped.info = image.info.copy()
    return warped


def _warp_pil(image: Image.Image, params: WarpParams) -> Image.Image:
    if image.mode in ("P", "PA"):
        return _warp_palette(image, params)
    fill = params.fill
    if image.mode in _ZERO_IS_NOT_BLACK and isinstance(fill, int | float):
        fill = np.asarray(Image.new("RGB", (1, 1), (round(fill),) * 3).convert(image.mode))[0, 0].tolist()
    if image.mode == "RGB":
        # Pillow keeps a fourth byte with each pixel and OpenCV is quickest with one, so it stays in place.
        pixels = params.image(_padded_pixels(image), [*fill_per_channel(fill, 3), 255])
        warped = Image.frombytes("RGB", (pixels.shape[1], pixels.shape[0]), pixels.data, "raw", "RGBX")
    elif image.mode == "1":
        warped = Image.fromarray(params.warp.warp_mask(np.asarray(image), params.padding_mode, fill))
    elif image.mode in ("LA", "RGBA"):  # weighted by alpha, so that hidden colour stays out of the edges
        weighted = image.mode[:-1] + "a"
        ground = Image.new(image.mode, (1, 1), tuple(map(round, fill_per_channel(fill, len(image.mode)))))
        pixels = params.image(np.asarray(image.convert(weighted)), np.asarray(ground.convert(weighted))[0, 0].tolist())
        warped = _from_array(pixels, weighted).convert(image.mode)
    else:
        warped = _from_array(params.image(np.asarray(image), fill), image.mode)
    warped.info = image.info.copy()
    return warped


def _warp_tensor(image: Tensor, params: WarpParams) -> Tensor:
    """(..., h, w). All frames of a video get the same warp."""
    if image.device.type != "cpu" or image.requires_grad or image.dtype == torch.bfloat16:
        return _warp_in_torch(image, params)
    planes = image.numpy().reshape(-1, *image.shape[-2:])
    channels = image.shape[-3] if image.ndim > 2 else 1
    fill = fill_per_channel(params.fill, channels) * (len(planes) // channels)
    result = np.empty((len(planes), *params.warp.output_size), planes.dtype)
    if len(planes) == 3 and planes.dtype in (np.uint8, np.float32) and planes.flags.c_contiguous:
        # OpenCV interleaves and splits channels many times faster than a strided copy does.
        cv2.split(params.image(cv2.merge(list(planes)), fill), list(result))
    else:
        result[:] = params.image(planes.transpose(1, 2, 0), fill).transpose(2, 0, 1)
    return torch.from_numpy(result.reshape(*image.shape[:-2], *result.shape[1:]))


def _warp_in_torch(image: Tensor, params: WarpParams) -> Tensor:
    """Keeps the device and the gradients, at the price of a second resampling for a crop."""
    batch = image.as_subclass(Tensor).reshape(-1, *(1, *image.shape)[-3:])
    if isinstance(params.view, Homography):
        batch = warp_batch_homography(batch, params.view.matrix, padding_mode=params.padding_mode, fill=params.fill)
    elif params.view is not None:
        batch = warp_batch(batch, params.view.c, d=params.view.d, padding_mode=params.padding_mode, fill=params.fill)
    if params.crop is not None:
        height, width = params.crop.output_size
        edges = params.crop.inverse().warp_points([[-0.5, -0.5], [width - 0.5, height - 0.5]]) + 0.5
        (left, top), (right, bottom) = edges.round().astype(int).tolist()
        batch = F.resize(batch[..., top:bottom, left:right], [height, width])
    return batch.reshape(*image.shape[:-2], *batch.shape[-2:])


def _warp_palette(image: Image.Image, params: WarpParams) -> Image.Image:
    """Palette entries cannot be mixed, so each pixel takes the nearest one."""
    bands = "RGBA" if image.palette and image.palette.mode == "RGBA" else "RGB"
    palette: np.ndarray = np.reshape(image.getpalette(bands) or [], (-1, len(bands)))
    colour = [*fill_per_channel(params.fill, 3), 255][: len(bands)]
    if len(palette) < 256 and colour not in palette.tolist():
        palette = np.vstack([palette, colour])
    entry = int(np.square(palette - colour).sum(axis=1).argmin())
    fill: Fill = entry if image.mode == "P" else (entry, 0)
    warped = _from_array(params.warp.warp_mask(np.asarray(image), params.padding_mode, fill), image.mode)
    warped.putpalette(palette.astype(np.uint8).tobytes(), bands)
    warped.info = image.info.copy()
    return warped


def _padded_pixels(image: Image.Image) -> np.ndarray:
    """(h, w, 4), copied once. `tobytes` copies twice, and its fresh memory costs a large image more than the warp."""
    pixels = np.empty((image.height, image.width, 4), np.uint8)
    image.load()
    Image.frombuffer("RGBX", image.size, pixels, "raw", "RGBX", 0, 1).im.paste(image.im, (0, 0, *image.size))
    return pixels


def _from_array(pixels: np.ndarray, mode: str) -> Image.Image:
    return Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), np.ascontiguousarray(pixels).data)
