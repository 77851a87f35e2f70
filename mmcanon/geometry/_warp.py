"""A chain of geometric steps between two frames, applied in one resampling."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmcanon.errors import InputError

from ._labels import Instances, Labels, Polygons, Tile, as_rows, mirror_tiles
from ._plane import Affine, Chain, Size, as_complex, as_pairs, centre, pixel_centres, shows_horizon
from ._remap import Fill, check_padding_mode
from ._resample import resample, resample_nearest
from ._shapes import bounds, outlines

_NUDGES = np.array([1e-3, 1e-3j])


@dataclass(frozen=True, eq=False)
class Warp:
    """Takes an image of `input_size` to one of `output_size`. Frames in the middle of a chain cut nothing off.

    Examples:
        >>> crop = Warp.crop((100, 200), top=10, left=50, size=(80, 80))
        >>> (Warp.flip((80, 80)) @ crop).warp_points([[50, 10]]).tolist()
        [[79.0, 0.0]]
    """

    input_size: Size
    output_size: Size
    _forward: Chain  # from input points to output points

    def __post_init__(self) -> None:
        # Sizes arrive as lists and tensor shapes too, and must compare equal.
        object.__setattr__(self, "input_size", tuple(self.input_size))
        object.__setattr__(self, "output_size", tuple(self.output_size))

    @classmethod
    def identity(cls, size: Size) -> Warp:
        """Leave an image of this (height, width) as it is."""
        return cls.crop(size, 0, 0, size)

    @classmethod
    def about_centre(cls, input_size: Size, output_size: Size, linear: ArrayLike) -> Warp:
        """Apply a 2 x 2 matrix to (x, y) offsets from the centre, which lands on the output's centre."""
        x_axis, y_axis = (complex(*column) for column in np.transpose(linear).tolist())
        shift = centre(output_size) - Affine.from_axes(x_axis, y_axis)(centre(input_size))
        return cls(input_size, output_size, Chain((Affine.from_axes(x_axis, y_axis, shift),)))

    @classmethod
    def resize(cls, input_size: Size, output_size: Size) -> Warp:
        """Stretch the frame's outer edges onto the output's."""
        wider, taller = output_size[1] / input_size[1], output_size[0] / input_size[0]
        stretch = Affine.from_axes(wider, 1j * taller, complex(wider - 1, taller - 1) / 2)
        return cls(input_size, output_size, Chain((stretch,)))

    @classmethod
    def flip(cls, size: Size) -> Warp:
        """Swap left and right."""
        return cls.about_centre(size, size, np.diag([-1.0, 1.0]))

    @classmethod
    def crop(cls, input_size: Size, top: float, left: float, size: Size) -> Warp:
        """Keep the window of `size` whose first pixel is at (`left`, `top`)."""
        return cls(input_size, size, Chain((Affine(1, 0, -complex(left, top)),)))

    @property
    def mirrors(self) -> bool:
        """Whether it swaps left and right hands."""
        return self._forward.mirrors

    @property
    def matrix(self) -> np.ndarray | None:
        """The 3 x 3 homography from input to output pixels, or None if the warp bends straight lines."""
        return self._forward.matrix()

    def __matmul__(self, first: Warp) -> Warp:
        if first.output_size != self.input_size:
            raise ValueError(f"A warp from {self.input_size} cannot follow one to {first.output_size}")
        return Warp(first.input_size, self.output_size, self._forward @ first._forward)

    def inverse(self) -> Warp:
        """The warp from the output back to the input."""
        return Warp(self.output_size, self.input_size, self._forward.inverse())

    def source_coords(self) -> np.ndarray:
        """(h, w, 2): the (x, y) that each output pixel reads."""
        return as_pairs(self._forward.inverse()(pixel_centres(self.output_size)))

    def warp_image(
        self, image: np.ndarray, padding_mode: str = "constant", fill: Fill = 0, antialias: bool = True
    ) -> np.ndarray:
        """Resample an (h, w) or (h, w, channels) array, without aliasing where it shrinks.

        Beyond the frame lies `fill` (a number, or one for each channel), the nearest `'edge'` pixel, or the
        picture's mirror image (`'reflect'`). The type and the channels are kept.
        """
        self._check_size(image)
        return resample(image, self._to_source(padding_mode), self.output_size, padding_mode, fill, antialias)

    def warp_mask(self, mask: np.ndarray, padding_mode: str = "constant", fill: Fill = 0) -> np.ndarray:
        """Move an (h, w) or (h, w, channels) array of labels of any type. Values are never mixed."""
        self._check_size(mask)
        return resample_nearest(mask, self._to_source(padding_mode), self.output_size, padding_mode, fill)

    def warp_points(self, xy: ArrayLike) -> np.ndarray:
        """Where the (n, 2) input points land. They are never clamped to the frame."""
        return as_pairs(self._forward(as_complex(as_rows(xy, "points", 2))))

    def jacobians(self, xy: ArrayLike) -> np.ndarray:
        """(n, 2, 2): the linear map that moves small offsets (x, y) around each of the (n, 2) input points."""
        around = as_complex(as_rows(xy, "points", 2))[:, None]
        change = self._forward(around + _NUDGES) - self._forward(around - _NUDGES)
        return as_pairs(change / (2 * np.abs(_NUDGES))).transpose(0, 2, 1)

    def warp_boxes(self, boxes: ArrayLike) -> np.ndarray:
        """The boxes around the bent edges of (n, 4) boxes (x1, y1, x2, y2). They are never clamped to the frame."""
        return bounds(self._forward(outlines(as_rows(boxes, "boxes", 4))))

    def warp_labels(
        self,
        *,
        points: ArrayLike | None = None,
        boxes: ArrayLike | None = None,
        keypoints: ArrayLike | None = None,
        masks: ArrayLike | None = None,
        padding_mode: str = "constant",
        flip_indices: Sequence[int] | None = None,
        polygons: Polygons | None = None,
    ) -> Labels:
        """The instances that are visible afterwards, with their copies under `'reflect'` padding.

        Row i of `points` (n, 2), `boxes` (n, 4), `keypoints` (n, k, 3), `masks` (n, h, w) and `polygons` (n lists of
        (m, 2) outlines) is one instance, kept or dropped as a whole. A box bounds the visible part, or the mask or
        polygon if there is one. A keypoint that leaves the frame gets visibility 0. `flip_indices` reorders the
        keypoints of an instance that comes out mirrored.
        """
        instances = Instances(self.input_size, points, boxes, keypoints, masks, flip_indices, polygons)
        to_source = self._to_source(padding_mode)
        mirrored = padding_mode == "reflect"
        tiles = mirror_tiles(to_source, self.input_size, self.output_size) if mirrored else [Tile()]
        return instances.warp(self._forward, self.output_size, tiles)

    def _check_size(self, array: np.ndarray) -> None:
        if size_of(array) != self.input_size:
            raise InputError(f"This warp takes an image of size {self.input_size}, not {array.shape[:2]}")

    def _to_source(self, padding_mode: str) -> Chain:
        to_source = self._forward.inverse()
        if check_padding_mode(padding_mode) == "reflect" and shows_horizon(to_source, self.output_size):
            raise InputError("This map has its horizon in the frame, so mirror padding would need endless copies")
        pole, (height, width) = to_source.pole(), self.output_size
        if pole is not None and 0 <= pole.real <= width - 1 and 0 <= pole.imag <= height - 1:
            raise InputError(f"This map has its pole in the frame, at x = {pole.real:.0f}, y = {pole.imag:.0f}")
        return to_source


def chained(earlier: object, warp: Warp) -> Warp:
    """`warp` after the one that a sample has recorded so far, if that ends where this one starts."""
    return warp @ earlier if isinstance(earlier, Warp) and earlier.output_size == warp.input_size else warp


def size_of(array: np.ndarray) -> Size:
    if not isinstance(array, np.ndarray) or array.ndim < 2:
        found = f"shape {array.shape}" if isinstance(array, np.ndarray) else type(array).__name__
        raise InputError(f"Expected an (h, w) or (h, w, channels) NumPy array, not {found}")
    return array.shape[:2]


class FrameMap(ABC):
    """A map that is stated relative to the frame, and so fits an image of any size: `Mobius` or `Homography`."""

    @abstractmethod
    def _chain(self, size: Size) -> Chain:
        """From input pixels to output pixels."""

    def as_warp(self, size: Size) -> Warp:
        """This map on an image of `size`, ready to chain with crops, flips and resizes."""
        if len(size) != 2:
            raise InputError(f"A size is (height, width), not {tuple(size)}")
        if min(size) < 1:
            raise InputError(f"An image of size {tuple(size)} has no pixels")
        return Warp(size, size, self._chain(size))

    def source_coords(self, size: Size) -> np.ndarray:
        """(h, w, 2): the (x, y) that each output pixel reads."""
        return self.as_warp(size).source_coords()

    def warp_image(self, image: np.ndarray, padding_mode: str = "constant", fill: Fill = 0) -> np.ndarray:
        """`Warp.warp_image`, read bilinearly with no filter, as in the Möbius paper."""
        return self.as_warp(size_of(image)).warp_image(image, padding_mode, fill, antialias=False)

    def warp_mask(self, mask: np.ndarray, padding_mode: str = "constant", fill: Fill = 0) -> np.ndarray:
        """`Warp.warp_mask` in the mask's own frame."""
        return self.as_warp(size_of(mask)).warp_mask(mask, padding_mode, fill)

    def warp_points(self, xy: ArrayLike, size: Size) -> np.ndarray:
        """`Warp.warp_points` on an image of `size`."""
        return self.as_warp(size).warp_points(xy)

    def warp_boxes(self, boxes: ArrayLike, size: Size) -> np.ndarray:
        """`Warp.warp_boxes` on an image of `size`."""
        return self.as_warp(size).warp_boxes(boxes)

    def warp_labels(self, size: Size, **labels: Any) -> Labels:
        """`Warp.warp_labels` on an image of `size`, with the same keywords."""
        return self.as_warp(size).warp_labels(**labels)
