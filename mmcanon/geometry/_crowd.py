"""MPD-CC and AutoCrowd for any training code."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ._distortion import Distortion
from ._distributions import MobiusDistribution, Range
from ._labels import as_rows
from ._mobius import Mobius
from ._read import Fill
from ._warp import size_of

PROBABILITY = 0.1
MAGNITUDE = (0.2, 0.6)


def crowd_padding(auto_crowd: bool) -> str:
    return "reflect" if auto_crowd else "constant"


def crowd_mobius(
    image: np.ndarray,
    points: ArrayLike,
    *,
    p: float = PROBABILITY,
    magnitude: Range = MAGNITUDE,
    auto_crowd: bool = False,
    d: complex = 1,
    fill: Fill = 0,
    views: str | Sequence[str] = Mobius.VIEWS,
    rng: np.random.Generator | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """With probability `p`, distort an (h, w) or (h, w, channels) array and move its (n, 2) head points with it.

    Heads that leave the frame are dropped. With `auto_crowd`, the mirrored crowd fills the background, and its heads
    follow the original ones in the result. Without `rng`, the draw comes from NumPy's global generator.

    Examples:
        >>> image, heads = crowd_mobius(np.zeros((9, 9)), [[4, 4], [8, 4]], p=1, magnitude=0.25, views="right")
        >>> heads.tolist()
        [[4.0, 4.0]]
    """
    distortion = Distortion(MobiusDistribution(p, magnitude, d, views), crowd_padding(auto_crowd), fill)
    heads = as_rows(points, "points", 2)
    drawn = distortion.draw(size_of(image), (rng or np.random).random)
    if drawn is None:
        return image, heads
    return drawn.image(image), np.asarray(drawn.labels(points=heads).points)
