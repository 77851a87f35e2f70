"""Headings along tracks. A subject turns little between frames, so its other frames settle which end is its head."""

import math
from collections import deque
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.geometry import Pose, Warp

from ._canonicalizer import Canonicalizer
from ._posterior import _WINDOW
from .scorers import normalise_for_scorer, require_positive

VIEW_OF_DIAGONAL = 0.9

_FLOOR = -8.0  # of a log probability, so that no single frame can overrule its neighbours
_LEAST_STEP = math.radians(8)
_STEP_OF_MEDIAN = 3  # a subject's quick turns, in units of its usual change between frames
_REFINING = math.radians(10)  # how far a frame's own evidence may move its heading off the smooth path
_REMEMBERED_CHANGES = 500


class TrackCanonicalizer:
    """Gives the poses of tracked subjects, one frame at a time, so that head and tail do not swap.

    It uses only the frames so far, so a track's first poses are less certain than those of `mmcanon align`.

    Args:
        canonicalizer: A fitted one, or the file or output folder of `mmcanon align --boxes`.
        forget_after: A track that is absent for more frames than this is forgotten, and starts afresh.
    """

    def __init__(self, canonicalizer: Canonicalizer | str | Path, *, forget_after: int = 30) -> None:
        require_positive(forget_after=forget_after)
        if not isinstance(canonicalizer, Canonicalizer):
            canonicalizer = Canonicalizer.load(canonicalizer)
        require_any_angle(canonicalizer)
        self.canonicalizer, self.forget_after = canonicalizer, forget_after
        self._frame, self._has_seen_boxes = 0, False
        self._tracks: dict[Hashable, tuple[int, np.ndarray, float]] = {}  # the last frame, scores and raw heading
        self._changes: deque[float] = deque(maxlen=_REMEMBERED_CHANGES)

    def update(self, frame: np.ndarray, boxes: ArrayLike, tracks: ArrayLike | None = None) -> tuple[Pose, Tensor]:
        """Take the next frame. Call it for frames without boxes too, since it counts them.

        Args:
            frame: (h, w, 3) RGB or (h, w) grey bytes. OpenCV's frames are BGR, so pass `frame[..., ::-1]`.
            boxes: (n, 4): x1, y1, x2 and y2 in pixels, as an array, a list or a tensor.
            tracks: (n,): each box's track number. A box with a negative number, NaN or none is judged alone.

        Returns:
            Each box's pose and the confidence in it. A box that is empty, NaN or outside the frame gets 0 for both.
        """
        corners, numbers = _checked(frame, boxes, tracks)
        if not self._has_seen_boxes:  # later, a tracker's filter may turn one box inside out
            _require_corners_in_pixels(corners)
            self._has_seen_boxes = bool(corners.any())
        self._frame += 1
        oldest = self._frame - self.forget_after - 1
        self._tracks = {number: track for number, track in self._tracks.items() if track[0] >= oldest}
        angles, confidence = np.zeros((2, len(corners)), np.float32)
        seen = np.minimum(corners[:, 2:], frame.shape[1::-1]) - np.maximum(corners[:, :2], 0)
        rows = np.flatnonzero((seen > 0).all(axis=1))
        if len(rows):
            size = self.canonicalizer.scorer.view_size
            views = [box_warp(frame.shape[:2], corners[row], size).warp_image(frame, "edge") for row in rows]
            evidence = read_headings(self.canonicalizer, views)
            path = [self._follow(numbers[row], own) for row, own in zip(rows, evidence, strict=True)]
            angles[rows], confidence[rows] = _refined(evidence, np.array(path))
        return Pose(angles), torch.from_numpy(confidence)

    def _follow(self, number: int, evidence: np.ndarray) -> int:
        """The last bin of the track's likeliest path so far."""
        scores, raw = np.maximum(evidence, _FLOOR), float(_bin_angles(len(evidence))[evidence.argmax()])
        if number in self._tracks:
            frame, earlier, earlier_raw = self._tracks[number]
            gap = self._frame - frame
            self._changes.append((raw - earlier_raw) if gap == 1 else math.nan)
            moves = _moves(len(scores)) / (_step(np.array(self._changes)) ** 2 * gap)
            scores = scores + (earlier + moves).max(axis=1)
        if number >= 0:
            self._tracks[number] = self._frame, scores - scores.max(), raw
        return int(scores.argmax())


def require_any_angle(canonicalizer: Canonicalizer) -> None:
    if canonicalizer.reads_quarter_turns:
        raise InputError(
            "This canonicalizer finds only quarter turns of whole pictures. "
            "For headings along tracks, fit one with mmcanon align VIDEO --boxes FILE"
        )


def box_warp(
    frame_size: Sequence[int],
    box: np.ndarray,
    size: int,
    pose: Pose | None = None,
    *,
    side: float | None = None,
    pixel_aspect: float = 1.0,
) -> Warp:
    """From a frame to a square of `size` around a box (x1, y1, x2, y2), with `pose` undone.

    The square covers `side` pixels of the frame: by default a share of the diagonal, which changes little in a turn.
    """
    left, top, right, bottom = box.tolist()
    side = side or VIEW_OF_DIAGONAL * math.hypot((right - left) * pixel_aspect, bottom - top)
    square, height, width = (size, size), frame_size[0], frame_size[1]
    centred = Warp.crop((height, width), (top + bottom - size + 1) / 2, (left + right - size + 1) / 2, square)
    warp = Warp.about_centre(square, square, np.diag([pixel_aspect, 1]) * size / side) @ centred
    return warp if pose is None else pose.inverse().as_warp(square) @ warp


@torch.no_grad()
def read_headings(canonicalizer: Canonicalizer, views: Sequence[np.ndarray]) -> np.ndarray:
    """(n, bins): the log probabilities of the angles of square views, in RGB or grey bytes."""
    pixels = torch.from_numpy(np.stack([np.atleast_3d(view) for view in views])).to(canonicalizer.scorer.device)
    with canonicalizer.evaluating():
        posterior = canonicalizer.posterior(normalise_for_scorer(pixels.permute(0, 3, 1, 2).contiguous() / 255))
    return posterior.log_probabilities.cpu().numpy()


def smooth_track(evidence: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The angles and confidences along one track, from (n, bins) log probabilities in these rising frames.

    This is Viterbi's likeliest path, where the heading takes a random step in each frame.
    """
    count, bins = evidence.shape
    gaps, every_bin = np.diff(frames), np.arange(bins)
    usual_gap = float(np.median(gaps)) if count > 1 else 1.0  # a tracker may have run on every third frame
    changes = np.diff(_bin_angles(bins)[evidence.argmax(axis=1)])
    moves = _moves(bins) * usual_gap / _step(changes[gaps <= usual_gap]) ** 2
    scores, origins = np.maximum(evidence[0], _FLOOR, dtype=float), np.zeros((count, bins), np.min_scalar_type(bins))
    for row in range(1, count):
        arrivals = scores + moves / gaps[row - 1]
        origins[row] = arrivals.argmax(axis=1)
        scores = arrivals[every_bin, origins[row]] + np.maximum(evidence[row], _FLOOR)
    path = np.full(count, scores.argmax())
    for row in range(count - 1, 0, -1):
        path[row - 1] = origins[row, path[row]]
    return _refined(evidence, path)


def _step(changes: np.ndarray) -> float:
    """How far a heading may turn in a frame. It is measured, since a video's stated rate is often not the real one."""
    changes = changes[np.isfinite(changes)]
    if not len(changes):
        return _LEAST_STEP
    of_axis = np.abs((changes + math.pi / 2) % math.pi - math.pi / 2)  # a swap of head and tail is no turn
    return max(_STEP_OF_MEDIAN * float(np.median(of_axis)), _LEAST_STEP)


def _moves(bins: int) -> np.ndarray:
    """(to, from): the log probability of each turn, for a von Mises step of concentration 1."""
    return np.cos(_bin_angles(bins)[:, None] - _bin_angles(bins)) - 1


def _refined(evidence: np.ndarray, path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Angles between the bins, and each frame's own belief in them. That is low where its neighbours overruled it."""
    bins = evidence.shape[1]
    angles, evidence = _bin_angles(bins), evidence.astype(np.float32)
    offsets = (angles - angles[path, None] + math.pi) % math.tau - math.pi
    weights = np.exp(np.maximum(evidence, _FLOOR) + (np.cos(offsets) - 1) / _REFINING**2)
    window = ((_WINDOW - np.abs(offsets)) * bins / math.tau + 0.5).clip(0, 1)
    shifts = (weights * offsets).sum(axis=1) / weights.sum(axis=1)
    return angles[path] + shifts, (np.exp(evidence) * window).sum(axis=1).clip(max=1)


def _bin_angles(bins: int) -> np.ndarray:
    return np.arange(bins, dtype=np.float32) * (math.tau / bins)


def _checked(frame: np.ndarray, boxes: ArrayLike, tracks: ArrayLike | None) -> tuple[np.ndarray, list[int]]:
    if (
        not isinstance(frame, np.ndarray)
        or frame.dtype != np.uint8
        or frame.ndim < 2
        or frame.shape[2:] not in ((), (3,))
    ):
        raise InputError("A frame must be an (h, w, 3) RGB or (h, w) grey array of uint8")
    corners = _as_numbers(boxes, "boxes")
    if corners.size == 0:
        return np.zeros((0, 4)), []
    if corners.shape[1:] != (4,):
        raise InputError(f"boxes must be (n, 4) numbers x1, y1, x2, y2, unlike these of shape {corners.shape}")
    corners = np.where(np.isfinite(corners).all(axis=1, keepdims=True), corners, 0)
    given = np.full(len(corners), -1) if tracks is None else _as_numbers(tracks, "tracks")
    numbers = np.nan_to_num(given, nan=-1).astype(int).ravel().tolist()
    tracked = [number for number in numbers if number >= 0]
    if len(numbers) != len(corners) or len(set(tracked)) < len(tracked):
        raise InputError(f"Each of the {len(corners)} boxes needs a track number of its own, and these are {numbers}")
    return corners, numbers


def _require_corners_in_pixels(corners: np.ndarray) -> None:
    if (corners[:, 2:] < corners[:, :2]).any() or 0 < corners.max(initial=0) <= 1:
        raise InputError(f"boxes must be corners x1, y1, x2, y2 in pixels, unlike {corners[:3].round(2).tolist()}")


def _as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        return np.asarray(values.numpy(force=True) if isinstance(values, Tensor) else values).astype(float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers, unlike {values!r:.80}") from None
