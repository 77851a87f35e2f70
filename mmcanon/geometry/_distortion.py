"""What every framework's random transform does, apart from unpacking its own kind of sample."""

from dataclasses import dataclass

import numpy as np

from ._distributions import CropDistribution, MobiusDistribution, Uniform
from ._mobius import Mobius
from ._plane import Size
from ._read import Fill, check_fill, check_padding_mode
from ._warp import Warp


@dataclass(frozen=True)
class Drawn:
    """The outcome of one draw, to apply to a sample's image and then to its labels."""

    warp: Warp
    padding_mode: str
    fill: Fill
    mobius: Mobius | None
    crop: Warp | None

    def image(self, image: np.ndarray, fill: Fill | None = None) -> np.ndarray:
        fill = self.fill if fill is None else fill
        return self.warp.warp_image(image, self.padding_mode, fill, antialias=self.crop is not None)

    def label_map(self, labels: np.ndarray, fill: Fill) -> np.ndarray:
        """Smeared edge pixels show no object, so they get `fill` as constant padding does."""
        smeared = self.padding_mode == "edge" and self.mobius is not None
        return self.warp.warp_mask(labels, "constant" if smeared else self.padding_mode, fill)


@dataclass(frozen=True)
class Distortion:
    """A random Möbius view, and perhaps a random resized crop after it."""

    views: MobiusDistribution
    padding_mode: str = "constant"
    fill: Fill = 0
    crops: CropDistribution | None = None

    def __post_init__(self) -> None:
        check_padding_mode(self.padding_mode)
        check_fill(self.fill)

    def draw(self, size: Size, uniform: Uniform) -> Drawn | None:
        """None means that the sample stays as it is."""
        mobius = self.views.draw(uniform)
        crop = self.crops.draw(size, uniform) if self.crops else None
        if mobius is None:
            # An enlarged crop reads just past the outermost pixel centres, where fill would draw a dark line.
            return Drawn(crop, "edge", self.fill, None, crop) if crop else None
        warp = mobius.as_warp(size)
        return Drawn(crop @ warp if crop else warp, self.padding_mode, self.fill, mobius, crop)
