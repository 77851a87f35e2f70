"""What every framework's random transform does, apart from unpacking its own kind of sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._distributions import CropDistribution, MobiusDistribution, Range, TiltDistribution, Uniform
from ._homography import Homography
from ._labels import Labels, as_rows
from ._mobius import Mobius
from ._plane import Size
from ._remap import Fill, check_fill, check_padding_mode
from ._warp import Warp, size_of

CROWD_PROBABILITY = 0.1
CROWD_MAGNITUDE = (0.2, 0.6)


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


def crowd_padding(auto_crowd: bool) -> str:
    return "reflect" if auto_crowd else "constant"


def crowd_mobius(
    image: np.ndarray,
    points: ArrayLike,
    *,
    p: float = CROWD_PROBABILITY,
    magnitude: Range = CROWD_MAGNITUDE,
    auto_crowd: bool = False,
    d: complex = 1,
    fill: Fill = 0,
    views: str | Sequence[str] = Mobius.VIEWS,
    rng: np.random.Generator | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Distort a crowd and move its head points with it: MPD-CC and AutoCrowd (Chhipa et al.).

    Args:
        image: An (h, w) or (h, w, channels) array.
        points: The (n, 2) heads, as x and y.
        p: The probability of a distortion.
        magnitude: The strength |c|, as one value or a range to draw from.
        auto_crowd: Fill the background with the mirrored crowd, and label its heads too.
        d: Below 1, the picture also shrinks.
        fill: The background without `auto_crowd`, as one value or one for each channel.
        views: The sides or corners to enlarge, one of which is drawn each time.
        rng: By default, the draw comes from NumPy's global generator.

    Returns:
        An image of the same shape, and the (m, 2) heads inside its frame. Mirrored heads follow the original ones.

    Examples:
        >>> image, heads = crowd_mobius(np.zeros((9, 9)), [[4, 4], [8, 4]], p=1, magnitude=0.25, views="right")
        >>> heads.tolist()
        [[4.0, 4.0]]
    """
    distortion = Distortion(MobiusDistribution(p, magnitude, d, views), crowd_padding(auto_crowd), fill)
    heads = as_rows(points, "points", 2)
    params = distortion.draw(size_of(image), (rng or np.random).random)
    if params is None:
        return image, heads
    return params.image(image), np.asarray(params.labels(points=heads).points)
