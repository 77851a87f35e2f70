"""What the boxes alone say: which of them follow one subject, which way it travels, and where its long axis lies."""

import itertools
import math
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from mmcanon.canon import FeatureScorer, Fit, Posterior

from ._boxes import Boxes

_NEAR = 0.5  # of a box's diagonal: how far an untracked subject may move between frames, and still be known again
_TRAVELLED = 0.25  # of a box's diagonal, which is more than a detector's jitter
_BOXES_AHEAD = 100
_LEAST_BOXES = 20
_LEAST_AGREEMENT = 0.3  # the length of a mean of directions
_MOST_AXIS_ERROR = math.radians(3)


def chains(boxes: Boxes) -> list[np.ndarray]:
    """The rows of each track, in order. An untracked box continues a near one in the last frame that has any."""
    tracks = boxes.number.copy()
    untracked = np.flatnonzero(tracks < 0)
    tracks[untracked] = -1 - untracked
    centres, diagonals = _centres(boxes), np.hypot(*_sides(boxes).T)
    frames = np.split(untracked, np.flatnonzero(np.diff(boxes.image[untracked])) + 1)
    for before, now in itertools.pairwise(frames):
        distances = np.abs(centres[before, None] - centres[now]) / diagonals[now]
        first, second = linear_sum_assignment(distances.clip(max=_NEAR))
        is_near = distances[first, second] < _NEAR
        tracks[now[second[is_near]]] = tracks[before[first[is_near]]]
    order = tracks.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(tracks[order])) + 1)


def with_heading_up(fit: Fit, boxes: Boxes, rows: np.ndarray, pixel_aspect: float) -> Fit:
    """Turn the common pose of a fit on these rows of the boxes, so that an aligned subject points straight up.

    A scorer cannot tell which end is the head, but animals mostly travel head first. The shapes of the boxes then
    give the exact axis. Without clear evidence, the pose stays.
    """
    scorer = fit.canonicalizer.scorer
    if fit.upright != "subject" or fit.reading is None or not isinstance(scorer, FeatureScorer):
        return fit
    boxes = replace(boxes, corners=boxes.corners * [pixel_aspect, 1, pixel_aspect, 1])
    angles, turn = Posterior(fit.reading.logits).peak()[0].angle.numpy(), 0.0
    if boxes.first_frame is not None:
        turn = _turn_to_travel(angles, _travel(boxes, rows))
    turn += _turn_to_axis(angles + turn, _sides(boxes[rows]))
    scorer.head.shift(turn)
    spectrum = torch.fft.rfft(fit.reading.logits)
    logits = torch.fft.irfft(spectrum * torch.exp(-1j * turn * torch.arange(spectrum.shape[1])), scorer.bins)
    return replace(fit, reading=fit.reading._replace(logits=logits))


def _travel(boxes: Boxes, rows: np.ndarray) -> np.ndarray:
    """The way that each of these boxes goes next, as an angle of a pose. It is NaN for one that stays where it is."""
    centres, far = _centres(boxes), _TRAVELLED * np.hypot(*_sides(boxes).T)
    angles = np.full(len(boxes), np.nan)
    is_asked = np.isin(np.arange(len(boxes)), rows)
    for chain in chains(boxes):
        for place in np.flatnonzero(is_asked[chain]):
            moves = centres[chain[place : place + _BOXES_AHEAD]] - centres[chain[place]]
            if len(moves := moves[np.abs(moves) > far[chain[place]]]):
                angles[chain[place]] = math.atan2(-moves[0].real, -moves[0].imag)
    return angles[rows]


def _turn_to_travel(angles: np.ndarray, travel: np.ndarray) -> float:
    gaps = np.exp(1j * (travel - angles)[np.isfinite(travel)])
    if len(gaps) < _LEAST_BOXES or abs(gaps.mean()) < _LEAST_AGREEMENT:
        return 0.0
    return float(np.angle(gaps.mean()))


def _turn_to_axis(angles: np.ndarray, sides: np.ndarray) -> float:
    """At most 45 degrees, since a subject may be broader than it is long. A box's shape follows cos(2 * angle)."""
    terms = np.column_stack([np.cos(2 * angles), np.sin(2 * angles), np.ones_like(angles)]).astype(float)
    shapes = np.log(sides[:, 1] / sides[:, 0])
    weights, misfit, rank, spans = np.linalg.lstsq(terms, shapes, rcond=None)
    if len(angles) < _LEAST_BOXES or rank < 3:
        return 0.0
    if math.sqrt(misfit[0] / len(angles)) / spans[-1] >= 2 * _MOST_AXIS_ERROR * math.hypot(*weights[:2]):
        return 0.0
    turn = -math.atan2(weights[1], weights[0]) / 2
    return (turn + math.pi / 4) % (math.pi / 2) - math.pi / 4


def _centres(boxes: Boxes) -> np.ndarray:
    return (boxes.corners[:, :2] + boxes.corners[:, 2:]) @ np.array([0.5, 0.5j])


def _sides(boxes: Boxes) -> np.ndarray:
    return boxes.corners[:, 2:] - boxes.corners[:, :2]
