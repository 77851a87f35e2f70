"""One drawn warp on an image of a sample. A tensor keeps its torchvision type, its device and its gradients."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as F

from mmcanon.geometry import Homography, WarpParams, pil_like, warp_any

from ._batch import warp_batch, warp_batch_homography


def warp_image(image: Any, params: WarpParams) -> Any:
    if isinstance(image, Tensor) and (
        image.device.type != "cpu" or image.requires_grad or image.dtype == torch.bfloat16
    ):
        warped = _warp_in_torch(image, params)
    else:
        warped = warp_any(image, params)
    return tv_tensors.wrap(warped, like=image) if isinstance(image, tv_tensors.TVTensor) else warped


def warp_pil_labels(image: Image.Image, params: WarpParams, fill: float) -> Image.Image:
    """Classes are never mixed, and a palette stays as it is."""
    return pil_like(params.label_map(np.asarray(image), fill), image)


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
