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

CROWD_PROBABILITY = 0.1
CROWD_MAGNITUDE = (0.2, 0.6)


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
