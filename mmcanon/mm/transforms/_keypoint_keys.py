"""MMPose's people. They keep their rows, since a top-down sample must hold exactly one."""

from typing import Any

import numpy as np

from mmcanon.errors import InputError
from mmcanon.geometry import NOWHERE, Warp, as_complex, frame_box, in_frame

from ._label_types import like

_EDGE_TO_CENTRE = 0.5  # COCO's outlines count from pixel edges; MMPose's boxes and keypoints count from centres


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
