"""Which labelled instances can be seen after a warp, and where, with the copies that mirror padding adds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mmcanon.errors import InputError

from ._plane import Affine, Chain, Size, as_array, as_complex, as_pairs, in_frame
from ._resample import resample_nearest
from ._shapes import bounds, frame_box, has_area, mask_bounds, outlines, visible_bounds, visible_ring

Polygons = Sequence[Sequence[ArrayLike]]  # for each instance, its parts as (m, 2) corners

NOWHERE = -1.0  # the x and y of a keypoint that went behind the camera


@dataclass(frozen=True, eq=False)
class Labels:
    """One row for each visible copy of an instance, the originals first. What was not given is None.

    Attributes:
        index: (m,): the input row that each came from, so that its class is `classes[labels.index]`.
        is_copy: (m,): whether it lies in the mirror padding.
        points: (m, 2), as x and y.
        boxes: (m, 4), as x1, y1, x2 and y2.
        keypoints: (m, k, 3), as x, y and visibility.
        masks: (m, h, w).
        polygons: For each row, a list of outlines, each an array of corners as x and y.
    """

    index: np.ndarray
    is_copy: np.ndarray
    points: np.ndarray | None = None
    boxes: np.ndarray | None = None
    keypoints: np.ndarray | None = None
    masks: np.ndarray | None = None
    polygons: list[list[np.ndarray]] | None = None


def as_rows(values: ArrayLike, name: str, width: int) -> np.ndarray:
    """(n, width) floats, from any empty array or a single row too."""
    rows = as_array(values, np.float64)
    if rows.size and rows.shape[-1:] != (width,):
        raise InputError(f"{name} must have shape (n, {width}), not {rows.shape}")
    return rows.reshape(-1, width)


class Instances:
    """The checked labels of one image. Row i of each array describes instance i."""

    def __init__(
        self,
        size: Size,
        points: ArrayLike | None,
        boxes: ArrayLike | None,
        keypoints: ArrayLike | None,
        masks: ArrayLike | None,
        flip_indices: Sequence[int] | None,
        polygons: Polygons | None,
    ) -> None:
        self.size = size
        self.flip_indices = flip_indices
        self.given: dict[str, np.ndarray] = {}
        if points is not None:
            self.given["points"] = as_rows(points, "points", 2)
        if boxes is not None:
            self.given["boxes"] = _checked_boxes(boxes, size)
        if keypoints is not None:
            self.given["keypoints"] = _checked_keypoints(keypoints)
        if masks is not None:
            self.given["masks"] = _checked_masks(masks, size)
        if polygons is not None:
            self.given["polygons"] = _objects([_checked_rings(parts) for parts in polygons])
        counts = {name: len(rows) for name, rows in self.given.items()}
        if len(set(counts.values())) != 1:
            found = ", ".join(f"{count} {name}" for name, count in counts.items()) or "no labels"
            raise InputError(f"Give each kind of label with one row for each instance; found {found}")
        self.count = max(counts.values())

    def warp(self, forward: Chain, size: Size, tiles: list[Tile]) -> Labels:
        parts = [self._in_tile(forward @ tile.placement, size, tile) for tile in tiles]
        merged: dict[str, Any] = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if "polygons" in merged:
            merged["polygons"] = [[as_pairs(ring) for ring in rings] for rings in merged["polygons"]]
        return Labels(is_copy=np.arange(len(merged["index"])) >= len(parts[0]["index"]), **merged)

    def _in_tile(self, forward: Chain, size: Size, tile: Tile) -> dict[str, np.ndarray]:
        """The most exact kind of label decides what is visible: masks, then polygons, boxes, points, keypoints."""
        index = self._candidates(tile)
        rows = {name: values.take(index, axis=0) for name, values in self.given.items()}
        visible = np.zeros(len(index), bool)
        if "keypoints" in rows:
            rows["keypoints"], visible = self._move_keypoints(rows["keypoints"], forward, size, tile)
        if "points" in rows:
            rows["points"], visible = self._move_points(rows["points"], forward, size)
        if "boxes" in rows:
            rows["boxes"] = visible_bounds(rows["boxes"], forward, size)
            visible = (rows["boxes"][:, 2:] - rows["boxes"][:, :2]).min(axis=1) > 0
        for name, move in (("polygons", self._move_polygons), ("masks", self._move_masks)):
            if name in rows:
                rows[name], drawn, fitted = move(rows[name], forward, size)
                # An instance whose shape was blank from the start is judged by its other labels.
                visible = np.where(drawn, ~np.isnan(fitted[:, 0]), visible)
                if "boxes" in rows:
                    rows["boxes"][drawn] = fitted[drawn]
        return {name: values.compress(visible, axis=0) for name, values in {"index": index, **rows}.items()}

    def _candidates(self, tile: Tile) -> np.ndarray:
        """Most copies show only a sliver of the picture, so few instances need moving."""
        if "boxes" in self.given:
            x1, y1, x2, y2 = self.given["boxes"].T
            return np.flatnonzero(tile.x.overlaps(x1, x2) & tile.y.overlaps(y1, y2))
        if "points" in self.given and not {"masks", "polygons"} & self.given.keys():
            x, y = self.given["points"].T
            return np.flatnonzero(tile.x.shows(x) & tile.y.shows(y))
        return np.arange(self.count)

    def _move_masks(self, masks: np.ndarray, forward: Chain, size: Size) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Also returns which were not blank, and their new boxes."""
        planes = resample_nearest(np.moveaxis(masks, 0, 2), forward.inverse(), size, "constant", 0)
        moved = np.ascontiguousarray(np.moveaxis(planes, 2, 0))
        return moved, np.logical_or.reduce(masks, axis=(1, 2)), mask_bounds(moved)

    def _move_polygons(
        self, polygons: np.ndarray, forward: Chain, size: Size
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Like `_move_masks`."""
        seen = [[visible_ring(ring, self.size, forward, size) for ring in rings] for rings in polygons]
        fitted = [bounds(np.concatenate([[complex(np.nan, np.nan)], *rings])) for rings in seen]
        moved = _objects([[ring for ring in rings if len(ring)] for rings in seen])
        return moved, np.array([len(rings) > 0 for rings in polygons], bool), np.reshape(fitted, (-1, 4))

    def _move_points(self, xy: np.ndarray, forward: Chain, size: Size) -> tuple[np.ndarray, np.ndarray]:
        before = as_complex(xy)
        after = forward(before)
        return as_pairs(after), in_frame(before, self.size) & in_frame(after, size)

    def _move_keypoints(
        self, keypoints: np.ndarray, forward: Chain, size: Size, tile: Tile
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.flip_indices is not None and forward.mirrors and len(keypoints):
            keypoints = keypoints[:, list(self.flip_indices)]
        xy, seen = self._move_points(keypoints[..., :2], forward, size)
        seen &= tile.x.shows(keypoints[..., 0]) & tile.y.shows(keypoints[..., 1]) & (keypoints[..., 2] > 0)
        return np.dstack([np.nan_to_num(xy, nan=NOWHERE), keypoints[..., 2] * seen]), seen.sum(axis=1) > 0


def _objects(items: list[Any]) -> np.ndarray:
    """Ragged rows, which can then be picked and joined like the others."""
    return np.fromiter(items, object, len(items))


def _checked_rings(parts: Sequence[ArrayLike]) -> list[np.ndarray]:
    rings = [as_complex(as_rows(part, "Each part of a polygon", 2)) for part in parts]
    return [ring for ring in rings if has_area(ring)]


def _checked_boxes(boxes: ArrayLike, size: Size) -> np.ndarray:
    rows = as_rows(boxes, "boxes", 4)
    reversed_rows = np.flatnonzero((rows[:, 2:] < rows[:, :2]).any(axis=1))
    if len(reversed_rows):
        raise InputError(f"Boxes are (x1, y1, x2, y2), but box {reversed_rows[0]} ends before it starts")
    frame = frame_box(size)
    return rows.clip(frame[[0, 1, 0, 1]], frame[[2, 3, 2, 3]])


def _checked_keypoints(keypoints: ArrayLike) -> np.ndarray:
    rows = as_array(keypoints, np.float64)
    if rows.ndim == 3 and rows.shape[2] == 3:
        return rows
    if rows.size:
        raise InputError(f"keypoints must have shape (n, k, 3), as x, y and visibility, not {rows.shape}")
    return rows.reshape(0, 0, 3)


def _checked_masks(masks: ArrayLike, size: Size) -> np.ndarray:
    rows = as_array(masks)
    if rows.size and rows.shape[1:] != size:
        raise InputError(f"masks must have shape (n, {size[0]}, {size[1]}), not {rows.shape}")
    return rows.reshape(-1, *size)


class _AxisCopy(NamedTuple):
    """One copy along one axis: a coordinate t appears at sign * t + offset, and is seen between `low` and `high`."""

    sign: int = 1
    offset: float = 0
    low: float = -math.inf
    high: float = math.inf

    def shows(self, t: np.ndarray) -> np.ndarray:
        return (t > self.low) & (t < self.high)

    def overlaps(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        return (stop > self.low) & (start < self.high)


class Tile(NamedTuple):
    """One copy of the picture. By default, the picture itself."""

    x: _AxisCopy = _AxisCopy()
    y: _AxisCopy = _AxisCopy()

    @property
    def placement(self) -> Chain:
        return Chain((Affine.from_axes(self.x.sign, 1j * self.y.sign, complex(self.x.offset, self.y.offset)),))


def mirror_tiles(to_source: Chain, source_size: Size, size: Size) -> list[Tile]:
    """The picture itself, then every copy that a frame of `size` may show, however many rings out."""
    rim = outlines(np.array([[0, 0, size[1] - 1, size[0] - 1]]))
    left, top, right, bottom = bounds(to_source(rim))[0]
    columns, rows = _axis_copies(left, right, source_size[1]), _axis_copies(top, bottom, source_size[0])
    return [Tile(*copies) for copies in itertools.product(columns, rows)]


def _axis_copies(first: float, last: float, length: int) -> list[_AxisCopy]:
    """The mirrors stand on the outermost pixels' centres, so those pixels are not repeated."""
    period = length - 1
    copies = [_AxisCopy()]
    if period == 0:
        return copies
    margin = 1 + (last - first) / length  # for the outer half of the rim's pixels
    first, last = first - margin, last + margin
    for number in range(math.floor(first / period), math.floor(last / period) + 1):
        if number != 0:
            # A point on a mirror is its own image, and belongs to the copy nearer the picture.
            low, high = (number * period, last) if number > 0 else (first, (number + 1) * period)
            sign, offset = (-1, (number + 1) * period) if number % 2 else (1, number * period)
            copies.append(_AxisCopy(sign, offset, *sorted([sign * (low - offset), sign * (high - offset)])))
    return copies
