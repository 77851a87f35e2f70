"""Möbius views and camera tilts for Albumentations. They move images, masks, boxes and keypoints."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmcanon.geometry import (
    NOWHERE,
    Distortion,
    Fill,
    Labels,
    Mobius,
    MobiusDistribution,
    TiltDistribution,
    Warp,
    WarpParams,
    check_fill,
    checked_probability,
    frame_box,
)

try:
    from albumentations import DualTransform
    from albumentations.core import transforms_interface
    from albumentations.core.type_definitions import ALL_TARGETS
except ModuleNotFoundError as error:
    raise ImportError("mmcanon.albumentations needs Albumentations: pip install albumentations") from error

__all__ = ["RandomHomography", "RandomMobius"]

_EDGE_TO_CENTRE = 0.5  # Albumentations counts boxes from pixel edges, and keypoints from centres


class _RandomDistortion(DualTransform):
    """Albumentations tosses the coin, so `views` always distorts. It saves the attributes named like arguments."""

    _targets = ALL_TARGETS

    def __init__(self, views: Any, padding_mode: str, fill: Fill, fill_mask: Fill, p: float) -> None:
        super().__init__(p=checked_probability(p))
        check_fill(fill_mask)
        self._distortion = Distortion(views, padding_mode, fill)
        self.padding_mode, self.fill, self.fill_mask = padding_mode, fill, fill_mask

    # AlbumentationsX installs under the same name, and refuses a class that has the older hook.
    if hasattr(DualTransform, "sample_parameters"):

        def sample_parameters(self, params: dict[str, Any], data: dict[str, Any], targets: Any, sampling: Any) -> Any:
            return transforms_interface.SampledParams(self._draw(params, sampling.random_generator))

    else:

        def get_params_dependent_on_data(self, params: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
            return self._draw(params, self.random_generator)

    def _draw(self, params: dict[str, Any], generator: np.random.Generator) -> dict[str, Any]:
        drawn: Any = self._distortion.draw(params["shape"][:2], generator.random)
        return {"drawn": drawn, "warp": drawn.warp}

    def apply(self, img: np.ndarray, drawn: WarpParams, **params: Any) -> np.ndarray:
        return drawn.image(img)

    def apply_to_mask(self, mask: np.ndarray, drawn: WarpParams, **params: Any) -> np.ndarray:
        return drawn.label_map(mask, self.fill_mask)

    def apply_to_masks(self, masks: np.ndarray, *args: Any, **params: Any) -> np.ndarray:
        return super().apply_to_masks(masks, *args, **params) if len(masks) else masks

    def apply_to_mask3d(self, mask3d: np.ndarray, **params: Any) -> np.ndarray:
        return self.apply_to_masks(mask3d, **params)

    def apply_to_bboxes(self, bboxes: np.ndarray, drawn: WarpParams, **params: Any) -> np.ndarray:
        """Rows are corners as shares of the frame, and then the labels, which go where their box goes."""
        if len(bboxes) == 0:
            return bboxes
        frame = np.tile(drawn.warp.input_size[::-1], 2)
        boxes = bboxes[:, :4] * frame - _EDGE_TO_CENTRE
        labels = drawn.labels(boxes=boxes)
        moved = bboxes[labels.index]
        moved[:, :4] = (_with_overhang(boxes, labels, drawn.warp) + _EDGE_TO_CENTRE) / frame
        return moved

    def apply_to_keypoints(self, keypoints: np.ndarray, drawn: WarpParams, **params: Any) -> np.ndarray:
        """Rows are x, y, z, angle, scale and the labels. All are kept, for `remove_invisible` to decide on."""
        if len(keypoints) == 0:
            return keypoints
        moved = _moved_keypoints(keypoints, drawn.warp)
        if drawn.padding_mode != "reflect":
            return moved
        labels = drawn.labels(points=keypoints[:, :2])
        copies = keypoints[labels.index[labels.is_copy]]
        mirrored = drawn.warp.inverse().warp_points(np.asarray(labels.points)[labels.is_copy])
        flips_x, flips_y = (mirrored // _mirror_spacing(drawn.warp) % 2 == 1).T
        angles = np.where(flips_x, np.pi - copies[:, 3], copies[:, 3])
        copies[:, :2], copies[:, 3] = mirrored, np.where(flips_y, -angles, angles)
        return np.concatenate([moved, _moved_keypoints(copies, drawn.warp)])


class RandomMobius(_RandomDistortion):
    """`mmcanon.vision.RandomMobius` as a `DualTransform`. Masks get `fill_mask` where the picture ends."""

    def __init__(
        self,
        magnitude: float | Sequence[float] = (0.2, 0.3),
        d: complex = 1,
        views: str | Sequence[str] = Mobius.VIEWS,
        padding_mode: str = "constant",
        fill: Fill = 0,
        fill_mask: Fill = 0,
        p: float = 0.6,
    ) -> None:
        super().__init__(MobiusDistribution(1, magnitude, d, views), padding_mode, fill, fill_mask, p)
        self.magnitude, self.d, self.views = magnitude, d, views


class RandomHomography(_RandomDistortion):
    """`mmcanon.vision.RandomHomography` as a `DualTransform`. Masks get `fill_mask` where the picture ends."""

    def __init__(
        self,
        degrees: float | Sequence[float] = (0, 55),
        focal_length: float | Sequence[float] = (1.3, 4),
        axis: float | Sequence[float] = (0, 360),
        padding_mode: str = "constant",
        fill: Fill = 0,
        fill_mask: Fill = 0,
        p: float = 0.6,
    ) -> None:
        super().__init__(TiltDistribution(1, degrees, focal_length, axis), padding_mode, fill, fill_mask, p)
        self.degrees, self.focal_length, self.axis = degrees, focal_length, axis


def _mirror_spacing(warp: Warp) -> np.ndarray:
    return (np.array(warp.input_size[::-1]) - 1).clip(1)


def _with_overhang(boxes: np.ndarray, labels: Labels, warp: Warp) -> np.ndarray:
    """The visible boxes, continued where the frame cuts them. `min_visibility` judges by what is clipped off."""
    seen, spacing = np.asarray(labels.boxes), _mirror_spacing(warp)
    centres = warp.inverse().warp_points((seen[:, :2] + seen[:, 2:]) / 2)
    tiles = np.where(labels.is_copy[:, None], centres // spacing, 0)[:, None]
    corners = boxes[labels.index].reshape(-1, 2, 2)
    placed = tiles * spacing + np.where(tiles % 2 == 1, spacing - corners[:, ::-1], corners)
    whole = warp.warp_boxes(placed.reshape(-1, 4))
    is_cut = np.isclose(seen, frame_box(warp.output_size)) & ((whole - seen) * [-1, -1, 1, 1] > 0)
    return np.where(is_cut, whole, seen)


def _moved_keypoints(keypoints: np.ndarray, warp: Warp) -> np.ndarray:
    """Angles run counter-clockwise. Each turns, and each scale grows, as the picture does around its point."""
    moved, local = keypoints.copy(), np.nan_to_num(warp.jacobians(keypoints[:, :2]))
    x, y = np.einsum("nij,jn->in", local, [np.cos(keypoints[:, 3]), -np.sin(keypoints[:, 3])])
    moved[:, :2] = np.nan_to_num(warp.warp_points(keypoints[:, :2]), nan=NOWHERE)
    moved[:, 3] = np.arctan2(-y, x) % (2 * np.pi)
    moved[:, 4] *= np.sqrt(np.abs(np.linalg.det(local)))
    return moved
