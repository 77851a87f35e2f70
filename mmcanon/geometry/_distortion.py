"""What every framework's random transform does, apart from unpacking its own kind of sample."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._distributions import CropDistribution, MobiusDistribution, TiltDistribution, Uniform
from ._homography import Homography
from ._labels import Labels
from ._mobius import Mobius
from ._plane import Size
from ._read import Fill, check_fill, check_padding_mode
from ._warp import Warp


@dataclass(frozen=True)
class WarpParams:
    """A warp and how to apply it, to a sample's image and then to its labels. It may be a `view`, a `crop` or both."""

    warp: Warp
    padding_mode: str = "constant"
    fill: Fill = 0
    view: Mobius | Homography | None = None
    crop: Warp | None = None
    resampler: Callable[[np.ndarray], np.ndarray] | None = None  # for a step that treats the picture's rim its own way

    def image(self, image: np.ndarray, fill: Fill | None = None) -> np.ndarray:
        """A view alone is read without a filter, as in the Möbius paper."""
        if self.resampler is not None:
            return self.resampler(image)
        antialias = self.view is None or self.crop is not None
        return self.warp.warp_image(image, self.padding_mode, self.fill if fill is None else fill, antialias)

    def labels(self, **given: Any) -> Labels:
        return self.warp.warp_labels(**given, padding_mode=self.padding_mode)

    def label_map(self, labels: np.ndarray, fill: Fill) -> np.ndarray:
        """Smeared edge pixels show no object, so they get `fill` as constant padding does."""
        return self.warp.warp_mask(labels, "constant" if self.padding_mode == "edge" else self.padding_mode, fill)


@dataclass(frozen=True)
class Distortion:
    """A random Möbius view or tilt, and perhaps a random resized crop after it."""

    views: MobiusDistribution | TiltDistribution
    padding_mode: str = "constant"
    fill: Fill = 0
    crops: CropDistribution | None = None

    def __post_init__(self) -> None:
        check_padding_mode(self.padding_mode)
        check_fill(self.fill)

    def draw(self, size: Size, uniform: Uniform) -> WarpParams | None:
        """None means that the sample stays as it is."""
        view: Mobius | Homography | None
        if isinstance(self.views, TiltDistribution):
            view = self.views.draw(uniform, hide_horizon=self.padding_mode == "reflect")
        else:
            view = self.views.draw(uniform)
        crop = self.crops.draw(size, uniform) if self.crops else None
        if view is None:
            # An enlarged crop reads just past the outermost pixel centres, where fill would draw a dark line.
            return WarpParams(crop, "edge", self.fill, None, crop) if crop else None
        warp = view.as_warp(size)
        return WarpParams(crop @ warp if crop else warp, self.padding_mode, self.fill, view, crop)
