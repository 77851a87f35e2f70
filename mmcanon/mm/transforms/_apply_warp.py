"""The one function through which every pipeline step moves a sample."""

from typing import Any

import numpy as np

from mmcanon.errors import InputError
from mmcanon.geometry import Size, Warp, WarpParams, chained

from ._label_keys import check_instances, check_people, like, moved_instances, moved_people, moved_proposals

SEG_FILL = 255

_CLASS_MAPS = ("gt_seg_map", "gt_edge_map")
_ZERO_FILLED_MAPS = ("gt_depth_map", "img_mask")
_COORDINATES_AND_MASKS = ("gt_bboxes", "gt_keypoints", "gt_masks", "gt_points")
_IMMOVABLE = {
    "gt_bboxes_3d": "it has no meaning in three dimensions",
    "keypoints_3d": "it has no meaning in three dimensions",
    "gt_bboxes_ignore": "give them as gt_bboxes, marked in gt_ignore_flags",
    "gt_polygons": "give the outlines as gt_masks",
    "heatmaps": "put it before GenerateTarget",
    "keypoint_labels": "put it before GenerateTarget",
    "keypoint_x_labels": "put it before GenerateTarget",
}
_CENTRE_TO_EDGE = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])


def checked_size(results: dict[str, Any], step: object, padding_mode: str = "constant") -> Size:
    """The size of `img`, if `step` could move all that the sample holds. Steps call it before they draw."""
    try:
        if not isinstance(results.get("img"), np.ndarray):
            raise InputError("needs img as one array: put it after LoadImageFromFile")
        size = results["img"].shape[:2]
        is_listed = bool(results.get("instances") or results.get("seg_map_path") or results.get("depth_map_path"))
        if is_listed and not any(key.startswith("gt_") for key in results):
            raise InputError("must come after LoadAnnotations, or the labels would not move")
        for key, advice in _IMMOVABLE.items():
            if results.get(key) is not None:
                raise InputError(f"cannot move {key}: {advice}")
        _check_maps(results, size)
        check_instances(results, size)
        check_people(results, padding_mode)
    except InputError as error:
        raise InputError(f"{type(step).__name__.lstrip('_')} {error}") from None
    return size


def apply_warp(
    results: dict[str, Any], params: WarpParams | None, seg_fill: int = SEG_FILL, keep_points: bool = False
) -> dict[str, Any]:
    """Move `img` and every label in place, each keeping its type, and add the warp to `results["warp"]`.

    Args:
        results: A sample that has passed `checked_size`.
        params: None leaves the sample as it is.
        seg_fill: The class of the places where the picture ends.
        keep_points: Keep those of `gt_points` that lie outside the frame.
    """
    warp = params.warp if params else Warp.identity(results["img"].shape[:2])
    results["warp"] = chained(results.get("warp"), warp)
    if params is None:
        return results
    moved: dict[str, Any] = {key: params.image(results[key]) for key in ("img", "img2") if results.get(key) is not None}
    for key in _map_keys(results):
        moved[key] = params.label_map(results[key], 0 if key in _ZERO_FILLED_MAPS else seg_fill)
    if (points := results.get("gt_points")) is not None:  # heads, which are no part of the instances
        kept = warp.warp_points(points) if keep_points else params.labels(points=points).points
        moved["gt_points"] = like(kept, points)
    if "gt_bboxes" in results or "homography_matrix" in results:
        moved["homography_matrix"] = _homography_matrix(warp, results.get("homography_matrix"))
    moved |= moved_instances(results, params) | moved_proposals(results, params) | moved_people(results, warp)
    results.update(moved, img_shape=warp.output_size)
    return results


def _map_keys(results: dict[str, Any]) -> list[str]:
    keys = dict.fromkeys([*_CLASS_MAPS, *_ZERO_FILLED_MAPS, *results.get("seg_fields", ())])
    return [key for key in keys if results.get(key) is not None]


def _check_maps(results: dict[str, Any], size: Size) -> None:
    known = (*_map_keys(results), "img2")
    for key, value in results.items():
        if key in known:
            if value is not None and np.shape(value)[:2] != size:
                raise InputError(f"cannot move {key} of size {np.shape(value)} with an image of size {size}")
        elif str(key).startswith("gt_") and key not in _COORDINATES_AND_MASKS:
            shape = tuple(getattr(value, "shape", ()))
            if size in (shape[:2], shape[-2:]):
                raise InputError(f"does not know {key}, which has the image's size: name it in seg_fields, as (h, w)")


def _homography_matrix(warp: Warp, earlier: np.ndarray | None) -> np.ndarray:
    """MMDetection takes a teacher's boxes to a student's view through this. No matrix can stand for a Möbius map."""
    if (matrix := warp.matrix) is None:
        return np.full((3, 3), np.nan, np.float32)
    matrix = _CENTRE_TO_EDGE @ matrix @ np.linalg.inv(_CENTRE_TO_EDGE)
    return (matrix if earlier is None else matrix @ earlier).astype(np.float32)
