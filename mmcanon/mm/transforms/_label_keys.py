"""The label keys of MMDetection, MMSegmentation and mmcv, and our `gt_points`, under one drawn warp."""

from typing import Any

import numpy as np

from mmcanon.errors import InputError
from mmcanon.geometry._distortion import WarpParams

_ONE_FOR_EACH_INSTANCE = ("gt_bboxes_labels", "gt_ignore_flags", "gt_instances_ids")
_EDGE_TO_CENTRE = 0.5  # boxes count from pixel edges there


def has_unloaded_labels(results: dict[str, Any]) -> bool:
    """Whether the dataset lists labels that `LoadAnnotations` has yet to put under their keys."""
    is_listed = bool(results.get("instances") or results.get("seg_map_path"))
    return is_listed and not any(key.startswith("gt_") for key in results)


def warp_label_keys(results: dict[str, Any], drawn: WarpParams, seg_fill: int) -> None:
    """Move the labels that `results` holds. An instance is kept, dropped or copied under all of its keys at once."""
    for key in {"gt_seg_map", *results.get("seg_fields", ())}:
        if results.get(key) is not None:
            results[key] = drawn.label_map(results[key], seg_fill)
    if (points := results.get("gt_points")) is not None:  # heads, which are no part of the instances below
        results["gt_points"] = drawn.warp.warp_labels(points=points, padding_mode=drawn.padding_mode).points
    boxes: Any = results.get("gt_bboxes")
    masks: Any = results.get("gt_masks")
    keypoints = results.get("gt_keypoints")
    if boxes is None and masks is None and keypoints is None:
        return
    if hasattr(masks, "to_bitmap"):  # a polygon's straight edges would not stay straight
        masks = masks.to_bitmap()
    labels = drawn.warp.warp_labels(
        boxes=None if boxes is None else _corners(boxes) - _EDGE_TO_CENTRE,
        masks=getattr(masks, "masks", masks),
        keypoints=keypoints,
        padding_mode=drawn.padding_mode,
        flip_indices=results.get("flip_indices"),
    )
    if labels.boxes is not None:
        corners = (labels.boxes + _EDGE_TO_CENTRE).astype(np.float32)
        results["gt_bboxes"] = type(boxes)(corners) if hasattr(boxes, "tensor") else corners
    if labels.masks is not None:
        is_wrapped = hasattr(masks, "masks")
        results["gt_masks"] = type(masks)(labels.masks, *drawn.warp.output_size) if is_wrapped else labels.masks
    if labels.keypoints is not None:
        results["gt_keypoints"] = labels.keypoints.astype(np.float32)
    for key in _ONE_FOR_EACH_INSTANCE:
        if results.get(key) is not None:
            results[key] = np.asarray(results[key])[labels.index]


def _corners(boxes: Any) -> np.ndarray:
    """From an array, or from MMDetection's box class."""
    corners = np.asarray(getattr(boxes, "tensor", boxes), dtype=np.float64)
    if corners.size and corners.shape[-1] != 4:
        raise InputError(f"gt_bboxes must be upright boxes (x1, y1, x2, y2), not rows of {corners.shape[-1]} numbers")
    return corners
