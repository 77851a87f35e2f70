"""What `Mobius` and `Homography` share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mmcanon.errors import InputError

from ._labels import Labels, Polygons
from ._plane import Chain, Size
from ._read import Fill
from ._warp import Warp, size_of


class FrameMap(ABC):
    """A map that is stated relative to the frame, and so fits an image of any size."""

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

    def warp_labels(
        self,
        size: Size,
        *,
        points: ArrayLike | None = None,
        boxes: ArrayLike | None = None,
        keypoints: ArrayLike | None = None,
        masks: ArrayLike | None = None,
        padding_mode: str = "constant",
        flip_indices: Sequence[int] | None = None,
        polygons: Polygons | None = None,
    ) -> Labels:
        """`Warp.warp_labels` on an image of `size`."""
        return self.as_warp(size).warp_labels(
            points=points,
            boxes=boxes,
            keypoints=keypoints,
            masks=masks,
            padding_mode=padding_mode,
            flip_indices=flip_indices,
            polygons=polygons,
        )
