"""Moving the labels of MMDetection, mmcv and MMPose, each in the type that it came with.

Their classes are known by their attributes, so that none of those packages is imported.
"""

from typing import Any

import numpy as np
import torch

from mmcanon.errors import InputError
from mmcanon.geometry import NOWHERE, Size, Warp, WarpParams, as_complex, frame_box, in_frame

_ONE_FOR_EACH_INSTANCE = ("gt_bboxes_labels", "gt_ignore_flags", "gt_instances_ids")
_INSTANCE_KEYS = ("gt_bboxes", "gt_masks", "gt_keypoints", *_ONE_FOR_EACH_INSTANCE)
# MMDetection's boxes and COCO's outlines count from pixel edges; MMPose's boxes and keypoints count from centres.
_EDGE_TO_CENTRE = 0.5


def like(values: Any, original: Any) -> Any:
    """Coordinates as the same kind of container. Whole numbers become float32, since rounding would misplace them."""
    values = np.asarray(values)
    if hasattr(original, "tensor"):  # MMDetection's box classes
        return type(original)(like(values, original.tensor))
    if isinstance(original, torch.Tensor):
        return torch.tensor(values, dtype=original.dtype if original.is_floating_point() else torch.float32)
    if isinstance(original, np.ndarray | np.generic):
        return values.astype(original.dtype if original.dtype.kind == "f" else np.float32)
    return values.tolist()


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
    moved = {
        key: _rows_of(results[key], labels.index) for key in _ONE_FOR_EACH_INSTANCE if results.get(key) is not None
    }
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
        moved["proposals_scores"] = _rows_of(results["proposals_scores"], labels.index)
    return moved


def _rows_of(values: Any, index: np.ndarray) -> Any:
    return type(values)(values[row] for row in index) if isinstance(values, list | tuple) else values[index]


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


def check_people(results: dict[str, Any], padding_mode: str) -> None:
    if results.get("keypoints") is None:
        return
    if np.ndim(results["keypoints"]) != 3 or np.shape(results["keypoints"])[2] not in (2, 3):
        raise InputError(f"needs keypoints of shape (n, k, 2), not {np.shape(results['keypoints'])}")
    if results.get("masks") is not None:
        raise InputError("cannot move masks beside keypoints: give them as gt_masks")
    if "invalid_segs" in results and "warp_mat" in results:
        raise InputError("must come before BottomupRandomAffine and its like, or invalid_segs would not move")
    if padding_mode == "reflect" and ("invalid_segs" in results or len(results["keypoints"]) > 1):
        raise InputError("cannot label mirrored people in a bottom-up sample: use padding_mode 'constant' or 'edge'")


def moved_people(results: dict[str, Any], warp: Warp) -> dict[str, Any]:
    """MMPose's people keep their rows, since a top-down sample must hold exactly one."""
    if np.ndim(results.get("transformed_keypoints", ())) == 3:
        # After TopdownAffine, all other keys still speak of the uncropped photo.
        return _moved_keypoints(results, "transformed_keypoints", warp)
    if results.get("keypoints") is None and np.shape(results.get("bbox", ()))[1:] != (4,):
        return {}
    moved = {} if results.get("keypoints") is None else _moved_keypoints(results, "keypoints", warp)
    if results.get("bbox") is not None:
        boxes = np.reshape(results["bbox"], (-1, 4)).astype(np.float64)
        moved["bbox"] = like(_visible_boxes(boxes, warp).reshape(np.shape(results["bbox"])), results["bbox"])
        if np.size(area := results.get("area", ())) == len(boxes):
            growth = np.abs(np.linalg.det(np.nan_to_num(warp.jacobians((boxes[:, :2] + boxes[:, 2:]) / 2))))
            moved["area"] = like(growth.reshape(np.shape(area)) * area, area)
    if results.get("bbox_center") is not None:
        moved |= _moved_windows(results["bbox_center"], results["bbox_scale"], warp)
    if results.get("segmentation") is not None:
        moved["segmentation"] = _moved_outlines(results["segmentation"], warp)
    if results.get("invalid_segs") is not None:
        moved["invalid_segs"] = [_moved_outlines(outlines, warp) for outlines in results["invalid_segs"]]
    return moved


def _moved_keypoints(results: dict[str, Any], key: str, warp: Warp) -> dict[str, Any]:
    keypoints = np.array(results[key], np.float64)
    flips = warp.mirrors and results.get("flip_indices") is not None
    order = list(results["flip_indices"]) if flips else slice(None)
    before = keypoints[..., :2]
    after = warp.warp_points(before).reshape(before.shape)
    seen = in_frame(as_complex(before), warp.input_size) & in_frame(as_complex(after), warp.output_size)
    keypoints[..., :2] = np.nan_to_num(after, nan=NOWHERE)
    moved = {key: like(keypoints[:, order], results[key])}
    if results.get("keypoints_visible") is not None:
        visible = np.array(results["keypoints_visible"])
        (visible[..., 0] if visible.ndim == 3 else visible)[~seen] = 0  # a second column holds weights
        moved["keypoints_visible"] = visible[:, order]
    return moved


def _visible_boxes(boxes: np.ndarray, warp: Warp) -> np.ndarray:
    """A person who has left the frame keeps a box out there, so that later steps still have one to crop."""
    moved, labels = _whole_boxes(boxes, warp), warp.warp_labels(boxes=boxes)
    moved[labels.index] = labels.boxes
    return moved


def _whole_boxes(boxes: np.ndarray, warp: Warp) -> np.ndarray:
    """Near a pole or behind the camera a box has no end, so it stops a few frames away."""
    far = 4 * max(warp.output_size)
    moved = np.nan_to_num(warp.warp_boxes(boxes), nan=-far).clip(-far, far)
    return np.hstack([moved[:, :2], np.maximum(moved[:, 2:], moved[:, :2] + 1)])


def _moved_windows(centres: np.ndarray, sides: np.ndarray, warp: Warp) -> dict[str, Any]:
    """The padded windows that will be cropped. What overhangs the picture keeps its share of the window."""
    windows = np.hstack([centres - sides / 2, centres + sides / 2]).reshape(-1, 4).astype(np.float64)
    frame = frame_box(warp.input_size)
    inner = windows.clip(frame[[0, 1, 0, 1]], frame[[2, 3, 2, 3]])
    moved = _whole_boxes(inner, warp)
    growth = (moved[:, 2:] - moved[:, :2]) / np.maximum(inner[:, 2:] - inner[:, :2], 1)
    overhang = (windows - inner)[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] if warp.mirrors else windows - inner
    moved += overhang * np.tile(growth, 2)
    return {
        "bbox_center": like(((moved[:, :2] + moved[:, 2:]) / 2).reshape(centres.shape), centres),
        "bbox_scale": like((moved[:, 2:] - moved[:, :2]).reshape(sides.shape), sides),
    }


def _moved_outlines(outlines: Any, warp: Warp) -> Any:
    """One `segmentation` of COCO's format: a list of flat polygons, or a run-length code."""
    if isinstance(outlines, dict):
        from xtcocotools import mask as codes  # MMPose needs it too

        code = codes.frPyObjects(outlines, *outlines["size"]) if isinstance(outlines["counts"], list) else outlines
        return codes.encode(np.asfortranarray(warp.warp_mask(codes.decode(code))))
    return [_moved_outline(outline, warp) for outline in outlines]


def _moved_outline(outline: Any, warp: Warp) -> Any:
    if outline is None or isinstance(outline, str):  # what a bottom-up dataset makes of missing and coded outlines
        return outline
    if isinstance(outline, dict):
        return _moved_outlines(outline, warp)
    seen = warp.warp_labels(polygons=[[np.reshape(outline, (-1, 2)) - _EDGE_TO_CENTRE]]).polygons
    return like(seen[0][0].ravel() + _EDGE_TO_CENTRE if seen else np.zeros(6), outline)
