"""The instances and proposals of MMDetection and mmcv. Their classes are known by their attributes."""

from typing import Any

import numpy as np

from mmcanon.errors import InputError
from mmcanon.geometry import Size, WarpParams

from ._label_types import like, rows_of

_ONE_FOR_EACH_INSTANCE = ("gt_bboxes_labels", "gt_ignore_flags", "gt_instances_ids")
_INSTANCE_KEYS = ("gt_bboxes", "gt_masks", "gt_keypoints", *_ONE_FOR_EACH_INSTANCE)
_EDGE_TO_CENTRE = 0.5  # boxes and polygons count from pixel edges there


def check_instances(results: dict[str, Any], size: Size) -> None:
    if hasattr(results.get("proposals"), "keys"):
        raise InputError("must come after LoadProposals, or the proposals would not move")
    for key in ("gt_bboxes", "proposals"):
        if results.get(key) is not None and (corners := _corners(results[key])).size and corners.shape[-1] != 4:
            raise InputError(f"needs {key} as upright boxes (x1, y1, x2, y2), not rows of {corners.shape[-1]} numbers")
    rows = {key: _count(results[key]) for key in _INSTANCE_KEYS if results.get(key) is not None}
    if len(set(rows.values())) > 1:
        raise InputError(f"needs one row for each instance under each key, but found {rows}")
    masks: Any = results.get("gt_masks")
    if masks is None:
        return
    canvases = {(masks.height, masks.width)} if hasattr(masks, "masks") else {getattr(m, "shape", ()) for m in masks}
    if () in canvases:
        raise InputError("needs gt_masks as BitmapMasks, PolygonMasks or (n, h, w) arrays")
    if wrong := canvases - {size}:
        raise InputError(f"cannot move gt_masks of size {tuple(wrong.pop())} with an image of size {size}")


def moved_instances(results: dict[str, Any], params: WarpParams) -> dict[str, Any]:
    """An instance is kept, dropped or copied under all of its keys at once."""
    boxes, masks, keypoints = (results.get(key) for key in ("gt_bboxes", "gt_masks", "gt_keypoints"))
    if boxes is None and masks is None and keypoints is None:
        return {}
    labels = params.labels(
        boxes=None if boxes is None else _corners(boxes) - _EDGE_TO_CENTRE,
        keypoints=keypoints,
        flip_indices=results.get("flip_indices"),
        **_shapes(masks),
    )
    moved = {key: rows_of(results[key], labels.index) for key in _ONE_FOR_EACH_INSTANCE if results.get(key) is not None}
    if labels.boxes is not None:
        moved["gt_bboxes"] = like(labels.boxes + _EDGE_TO_CENTRE, boxes)
    if labels.keypoints is not None:
        moved["gt_keypoints"] = like(labels.keypoints, keypoints)
    if labels.masks is not None:
        moved["gt_masks"] = _bitmaps_like(labels.masks, masks)
    if labels.polygons is not None:
        moved["gt_masks"] = _polygons_like(labels.polygons, masks, params.warp.output_size)
    return moved


def moved_proposals(results: dict[str, Any], params: WarpParams) -> dict[str, Any]:
    if results.get("proposals") is None:
        return {}
    labels = params.labels(boxes=_corners(results["proposals"]) - _EDGE_TO_CENTRE)
    moved = {"proposals": like(np.asarray(labels.boxes) + _EDGE_TO_CENTRE, results["proposals"])}
    if results.get("proposals_scores") is not None:
        moved["proposals_scores"] = rows_of(results["proposals_scores"], labels.index)
    return moved


def _count(label: Any) -> int:
    return len(getattr(label, "tensor", getattr(label, "masks", label)))


def _corners(boxes: Any) -> np.ndarray:
    return np.asarray(getattr(boxes, "tensor", boxes)).astype(np.float64)


def _shapes(masks: Any) -> dict[str, Any]:
    """The argument of `warp_labels` that takes this kind of mask."""
    inner = getattr(masks, "masks", masks)
    if hasattr(masks, "masks") and isinstance(inner, list):
        return {"polygons": [[np.reshape(part, (-1, 2)) - _EDGE_TO_CENTRE for part in parts] for parts in inner]}
    return {"masks": inner}


def _bitmaps_like(planes: np.ndarray, original: Any) -> Any:
    if hasattr(original, "masks"):
        return type(original)(planes, *planes.shape[1:])
    if isinstance(original, list | tuple):
        return type(original)(planes)
    return planes if isinstance(original, np.ndarray) else original.new_tensor(planes)


def _polygons_like(polygons: list[list[np.ndarray]], original: Any, size: Size) -> Any:
    """Six zeros are how MMDetection writes an instance without an outline, such as a crowd."""
    flat = [[(part + _EDGE_TO_CENTRE).ravel() for part in parts] or [np.zeros(6)] for parts in polygons]
    return type(original)(flat, *size)
