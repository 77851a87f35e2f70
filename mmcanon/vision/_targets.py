"""Moving every picture and label of a torchvision sample by one drawn warp."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_unflatten
from torchvision import tv_tensors
from torchvision.ops import box_convert

from mmcanon.errors import InputError
from mmcanon.geometry import NOWHERE, Labels, Warp, WarpParams, chained

from ._images import warp_image, warp_pil_labels
from ._sample import Sample

_KEYPOINTS = getattr(tv_tensors, "KeyPoints", ())  # new in torchvision 0.23
_EDGE_TO_CENTRE = 0.5  # torchvision counts boxes from pixel edges, and keypoints from centres


def apply_warp(sample: Sample, params: WarpParams | None, mask_fill: float) -> Any:
    """The sample in its own nesting, with every picture and label moved. None moves nothing."""
    leaves, warp = sample.leaves, params.warp if params else Warp.identity(sample.size)
    changed: dict[int, Any] = {at: chained(leaves[at], warp) for at in sample.records}
    if params is not None:
        changed |= _warp_targets({at: leaves[at] for at in sample.targets}, params, mask_fill)
        changed |= {at: warp_image(leaves[at], params) for at in sample.images}
        changed |= {at: warp_pil_labels(leaves[at], params, mask_fill) for at in sample.label_maps}
    return tree_unflatten([changed.get(at, leaf) for at, leaf in enumerate(leaves)], sample.nesting)


def _warp_targets(leaves: dict[int, Any], params: WarpParams, mask_fill: float) -> dict[int, Any]:
    """The new value of each leaf of a sample that changes.

    As in torchvision, instances keep their rows, and one that has left the frame gets an empty box. Mirrored copies
    are appended to every tensor that has a row for each instance.
    """
    boxes, keypoints = _only(leaves, tv_tensors.BoundingBoxes), _only(leaves, _KEYPOINTS)
    masks = [place for place, leaf in leaves.items() if isinstance(leaf, tv_tensors.Mask)]
    leader = boxes if boxes is not None else keypoints
    changed = {}
    if leader is not None:
        count = len(leaves[leader])
        places = {"boxes": boxes}
        if keypoints is not None and len(leaves[keypoints]) == count:
            places["keypoints"] = keypoints
        places["masks"] = next((at for at in masks if _holds_instances(leaves[at], count)), None)
        group = {name: place for name, place in places.items() if place is not None}
        moved, sources = _warp_instances({name: leaves[place] for name, place in group.items()}, count, params)
        changed = {group[name]: value for name, value in moved.items()}
        if len(sources) > count:
            changed |= {at: leaf[sources] for at, leaf in leaves.items() if _has_rows(leaf, count)}
    if keypoints is not None and keypoints not in changed:
        alone = leaves[keypoints]
        changed[keypoints] = _warp_instances({"keypoints": alone}, len(alone), params)[0]["keypoints"]
    return changed | {at: _warp_label_map(leaves[at], params, mask_fill) for at in masks if at not in changed}


def _only(leaves: dict[int, Any], kind: Any) -> int | None:
    places = [place for place, leaf in leaves.items() if isinstance(leaf, kind)]
    if len(places) > 1:
        raise InputError(f"A sample can hold one {kind.__name__}, not {len(places)}")
    return places[0] if places else None


def _holds_instances(mask: Tensor, count: int) -> bool:
    """A segmentation map read from a file is (1, h, w) too, so beside a single instance its classes tell it apart."""
    if mask.ndim != 3 or len(mask) != count:
        return False
    if count != 1 or mask.is_floating_point():
        return True
    values = mask.numpy(force=True)
    return bool(((values == 0) | (values == values.max())).all())


def _has_rows(leaf: Any, count: int) -> bool:
    return type(leaf) in (Tensor, np.ndarray) and leaf.shape[:1] == (count,)


def _warp_instances(given: dict[str, Any], count: int, params: WarpParams) -> tuple[dict[str, Tensor], list[int]]:
    """Also returns the original row of each new row."""
    arrays = {name: value.numpy(force=True) for name, value in given.items()}
    if "boxes" in given:
        arrays["boxes"] = _corners(given["boxes"]) - _EDGE_TO_CENTRE
    if "keypoints" in given:
        xy = arrays["keypoints"].reshape(count, -1 if count else 0, 2)
        arrays["keypoints"] = np.dstack([xy, np.ones(xy.shape[:2])])
    labels = params.labels(**arrays)
    size = params.warp.output_size
    moved = {}
    if labels.boxes is not None:
        corners = torch.from_numpy(_in_rows(np.zeros((count, 4)), labels.boxes + _EDGE_TO_CENTRE, labels))
        values = _like(box_convert(corners, "xyxy", given["boxes"].format.value.lower()), given["boxes"])
        moved["boxes"] = tv_tensors.wrap(values, like=given["boxes"], canvas_size=size)
    if labels.keypoints is not None:
        unclamped = np.nan_to_num(params.warp.warp_points(xy), nan=NOWHERE).reshape(xy.shape)
        rows = _in_rows(unclamped, labels.keypoints[..., :2], labels)
        values = _like(torch.from_numpy(rows).reshape(len(rows), *given["keypoints"].shape[1:]), given["keypoints"])
        moved["keypoints"] = tv_tensors.wrap(values, like=given["keypoints"], canvas_size=size)
    if labels.masks is not None:
        planes = _in_rows(np.zeros((count, *size), labels.masks.dtype), labels.masks, labels)
        moved["masks"] = tv_tensors.Mask(planes, device=given["masks"].device)
    return moved, [*range(count), *labels.index[labels.is_copy].tolist()]


def _corners(boxes: tv_tensors.BoundingBoxes) -> np.ndarray:
    if boxes.shape[-1] != 4:
        raise InputError(f"A rotated box ({boxes.format.value}) is no box once bent; pass its corners as KeyPoints")
    values = boxes.as_subclass(Tensor).detach().cpu().double()
    return box_convert(values, boxes.format.value.lower(), "xyxy").numpy()


def _in_rows(unseen: np.ndarray, seen: np.ndarray, labels: Labels) -> np.ndarray:
    """Put the visible originals in their own rows of `unseen`, and the copies after them."""
    unseen[labels.index[~labels.is_copy]] = seen[~labels.is_copy]
    return np.concatenate([unseen, seen[labels.is_copy]])


def _like(values: Tensor, original: Tensor) -> Tensor:
    return (values if original.is_floating_point() else values.round()).to(original.device, original.dtype)


def _warp_label_map(mask: Tensor, params: WarpParams, fill: float) -> Tensor:
    planes = np.moveaxis(mask.numpy(force=True), (-2, -1), (0, 1))
    warped = np.moveaxis(params.label_map(planes, fill), (0, 1), (-2, -1))
    return tv_tensors.Mask(np.ascontiguousarray(warped), device=mask.device)
