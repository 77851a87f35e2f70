"""Whether a tracker's boxes lie on what moves in a video. A moving camera changes everything, so its boxes all pass."""

from collections.abc import Mapping

import cv2
import numpy as np

from ._boxes import Boxes

GLIMPSES = 40

_GLIMPSE_SIDE = 480
_LEAST_CHANGE = 10  # levels of 255, which is more than a camera's noise
_CLEARLY_MORE = 1.5
_LEAST_JUDGED = 10
_FAULTS = (
    "show only the still background. They seem to be for another video or another size",
    "lie below and to the right of their subjects. If the file gives centres, name those columns cx and cy in a "
    "first row. Otherwise they may be for a larger video",
    "lie above and to the left of their subjects. They may be for a smaller video",
)


def glimpse(pixels: np.ndarray) -> np.ndarray:
    scale = min(_GLIMPSE_SIDE / max(pixels.shape), 1)
    return cv2.blur(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), (3, 3))


def misfit(boxes: Boxes, glimpses: Mapping[int, np.ndarray], height: int) -> str:
    """What most boxes do wrong in these glimpses of frames of this height, or nothing.

    Boxes that stay in one place do not count, since a resting subject is part of the background.
    """
    if not glimpses:
        return ""
    background = np.median(np.stack([*glimpses.values()]), axis=0)
    covered, placed = np.zeros((len(glimpses), *background.shape[:2]), bool), []
    for place, frame in enumerate(glimpses):
        corners = boxes.corners[slice(*np.searchsorted(boxes.image, [frame, frame + 1]))]
        scaled = ((corners + 0.5) * len(background) / height).clip(0, background.shape[1::-1] * 2)
        for box in scaled.round().astype(int):
            covered[place][_window(box)] = True
            if (box[2:] - box[:2]).min() >= 4:
                placed.append((frame, box))
    usual, faults = covered.mean(axis=0), []
    for frame, box in placed:
        if usual[_window(box)].mean() < 0.3:
            half = np.tile((box[2:] - box[:2]) // 2, 2)
            windows = map(_window, (box, box - half, box + half))
            inside, *beside = (np.abs(glimpses[frame][window] - background[window]) for window in windows)
            is_beside = (change.sum() > _CLEARLY_MORE * inside.sum() for change in beside)
            faults.append([inside.max() < _LEAST_CHANGE, *is_beside])
    if len(faults) < _LEAST_JUDGED:
        return ""
    return next((fault for fault, share in zip(_FAULTS, np.mean(faults, axis=0), strict=True) if share > 0.5), "")


def _window(box: np.ndarray) -> tuple[slice, slice]:
    left, top, right, bottom = box.clip(min=0).tolist()
    return slice(top, bottom), slice(left, right)
