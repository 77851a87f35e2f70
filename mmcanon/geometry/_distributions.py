"""Random views, tilts, crops and scales. They hold no generator, so each framework's own seeding applies."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from mmcanon.errors import InputError

from ._homography import Homography
from ._mobius import DIRECTIONS, Mobius
from ._plane import Size
from ._warp import Warp

Uniform = Callable[[int], np.ndarray]  # gives that many numbers in [0, 1), as `numpy.random.random` does
Range = float | Sequence[float]

_CROP_ATTEMPTS = 10
_HIDDEN_HORIZON = 2 * math.sqrt(2)  # twice as far from the centre as a square's corner


class MobiusDistribution:
    """Random Möbius views, as Chhipa et al. draw them in training.

    Args:
        prob: The probability of a distortion.
        magnitude: The strength |c|, as one value or a range to draw from uniformly.
        d: Below 1, the picture also shrinks.
        views: The sides or corners to enlarge, one of which is drawn each time.

    Examples:
        >>> MobiusDistribution(prob=1, magnitude=0.3, views="top").draw(np.random.random).c
        0.3j
    """

    def __init__(
        self,
        prob: float = 0.6,
        magnitude: Range = (0.2, 0.3),
        d: complex = 1,
        views: str | Sequence[str] = Mobius.VIEWS,
    ) -> None:
        self.prob, self.d = checked_probability(prob), d
        self.magnitude = _checked_range(magnitude, "magnitude")
        self.views = (views,) if isinstance(views, str) else tuple(views)
        if not self.views:
            raise InputError("views must name at least one view")
        for view in self.views:
            for extreme in self.magnitude:
                Mobius.view(view, extreme, d)

    def draw(self, uniform: Uniform) -> Mobius | None:
        """One view, or None if the image stays as it is. At probability 0 the generator is left untouched.

        `uniform(n)` gives n numbers in [0, 1), as `numpy.random.random` does.
        """
        if self.prob == 0:
            return None
        chance, view, strength = uniform(3).tolist()
        if chance >= self.prob:
            return None
        return Mobius.view(self.views[int(view * len(self.views))], _between(*self.magnitude, strength), self.d)

    def draw_coefficients(self, count: int, uniform: Uniform) -> tuple[np.ndarray, np.ndarray]:
        """c and d of `count` draws at once. An image that stays as it is gets the identity's."""
        chance, view, strength = (uniform(3 * count) if self.prob else np.ones(3 * count) / 2).reshape(count, 3).T
        low, high = self.magnitude
        directions = np.array([DIRECTIONS[name] for name in self.views])
        c = directions[(view * len(directions)).astype(int)] * (low + (high - low) * strength)
        return np.where(chance < self.prob, c, 0), np.where(chance < self.prob, complex(self.d), 1)

    def __repr__(self) -> str:
        return f"MobiusDistribution(prob={self.prob}, magnitude={self.magnitude}, d={self.d}, views={self.views})"


class TiltDistribution:
    """With probability `prob`, `Homography.tilt` with each of its arguments uniform in its range.

    Args:
        prob: The probability of a tilt.
        degrees: The tilt, as one value or a range to draw from.
        focal_length: In halves of the image's longer side, as one value or a range.
        axis: The line that the picture turns about, in degrees from the horizontal, as one value or a range.

    Examples:
        >>> TiltDistribution(prob=1, degrees=30, focal_length=2, axis=0).draw(np.random.random) == Homography.tilt(30)
        True
    """

    def __init__(
        self, prob: float = 0.6, degrees: Range = (0, 55), focal_length: Range = (1.3, 4), axis: Range = (0, 360)
    ) -> None:
        self.prob = checked_probability(prob)
        self.degrees, self.axis = _checked_range(degrees, "tilt"), _checked_range(axis, "axis")
        self.focal_length = _checked_range(focal_length, "focal length")
        for extreme in self.degrees:
            Homography.tilt(extreme, focal_length=self.focal_length[0])

    def draw(self, uniform: Uniform, hide_horizon: bool = False) -> Homography | None:
        """None means that the image stays as it is. At probability 0 the generator is left untouched.

        `hide_horizon` lengthens the lens where the horizon would come near the frame, as mirror padding needs.
        """
        if self.prob == 0:
            return None
        chance, strength, lens, direction = uniform(4).tolist()
        if chance >= self.prob:
            return None
        degrees, focal_length = _between(*self.degrees, strength), _between(*self.focal_length, lens)
        if hide_horizon:
            focal_length = max(focal_length, _HIDDEN_HORIZON * math.tan(math.radians(abs(degrees))))
        return Homography.tilt(degrees, _between(*self.axis, direction), focal_length)

    def __repr__(self) -> str:
        return f"TiltDistribution({', '.join(f'{name}={value}' for name, value in vars(self).items())})"


class CropDistribution:
    """The usual random resized crop, as a `Warp` that can be chained with others.

    Args:
        size: The output's side, or its (height, width).
        area: The range of the crop's share of the image's area.
        aspect: The range of its width over its height, from which it is drawn log-uniformly.
    """

    def __init__(self, size: int | Sequence[int], area: Range = (0.08, 1.0), aspect: Range = (3 / 4, 4 / 3)) -> None:
        sides = np.ravel(size)
        if sides.dtype.kind not in "iu" or len(sides) not in (1, 2) or sides.min() < 1:
            raise InputError(f"The crop's size must be a positive whole number or a pair of them, not {size!r}")
        self.size = int(sides[0]), int(sides[-1])
        self.area, self.aspect = _checked_range(area, "crop's area"), _checked_range(aspect, "crop's aspect ratio")
        if self.area[0] <= 0 or self.aspect[0] <= 0:
            raise InputError(f"The crop's area {self.area} and aspect ratio {self.aspect} must be above 0")

    def draw(self, input_size: Size, uniform: Uniform) -> Warp:
        """One crop of an image of `input_size`, with its resize.

        `uniform(n)` gives n numbers in [0, 1), as `numpy.random.random` does.
        """
        down, across, *attempts = uniform(2 + 2 * _CROP_ATTEMPTS).tolist()
        height, width = input_size
        for share, shape in zip(attempts[::2], attempts[1::2], strict=True):
            area = height * width * _between(*self.area, share)
            aspect = self.aspect[0] * (self.aspect[1] / self.aspect[0]) ** shape
            crop = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < crop[0] <= height and 0 < crop[1] <= width:
                break
        else:  # nothing fitted: take the largest centred crop of an allowed shape
            crop = min(height, math.ceil(width / self.aspect[0])), min(width, math.ceil(height * self.aspect[1]))
            down = across = 0.5
        top, left = int(down * (height - crop[0] + 1)), int(across * (width - crop[1] + 1))
        return Warp.resize(crop, self.size) @ Warp.crop(input_size, top, left, crop)

    def __repr__(self) -> str:
        return f"CropDistribution(size={self.size}, area={self.area}, aspect={self.aspect})"


class ScaleDistribution:
    """A resize by a factor that is uniform in its range, and lowered if a side would exceed `max_side`."""

    def __init__(self, factor: Range, max_side: int | None = None) -> None:
        self.factor, self.max_side = _checked_range(factor, "scale"), max_side
        if self.factor[0] <= 0:
            raise InputError(f"The scale must be above 0, not {factor!r}")
        if max_side is not None and max_side < 1:
            raise InputError(f"max_side must be at least 1, not {max_side!r}")

    def draw(self, size: Size, uniform: Uniform) -> Warp:
        factor = min(_between(*self.factor, uniform(1).item()), (self.max_side or np.inf) / max(size))
        return Warp.resize(size, (max(round(size[0] * factor), 1), max(round(size[1] * factor), 1)))


class PatchDistribution:
    """A square of `side` pixels, from anywhere in the image once that is resized, and mirrored by chance."""

    def __init__(self, side: int, scale: Range, flip: float) -> None:
        if not isinstance(side, int) or side < 1:
            raise InputError(f"The crop's size must be a positive whole number, not {side!r}")
        self.size, self.scales = (side, side), ScaleDistribution(scale)
        self.flip = checked_probability(flip, "probability of a flip")

    def draw(self, size: Size, uniform: Uniform, around: np.ndarray | None = None) -> Warp:
        """The square holds the point `around`, an x and a y in the image, if that is given."""
        resize = self.scales.draw(size, uniform)
        room = np.maximum(np.subtract(resize.output_size, self.size), 0)
        if around is None:
            corner = np.floor(uniform(2) * (room + 1))
        else:
            pixel = np.round(resize.warp_points([around])[0, ::-1])
            corner = np.clip(pixel - np.floor(uniform(2) * self.size), 0, room)
        top, left = corner.tolist()
        patch = Warp.crop(resize.output_size, top, left, self.size) @ resize
        return Warp.flip(self.size) @ patch if uniform(1).item() < self.flip else patch


def checked_probability(prob: float, name: str = "probability") -> float:
    if not isinstance(prob, int | float | np.number) or not 0 <= prob <= 1:
        raise InputError(f"The {name} must be between 0 and 1, not {prob!r}")
    return prob


def _checked_range(values: Range, name: str) -> tuple[float, float]:
    ends = np.ravel(values)
    if ends.dtype.kind not in "iuf" or len(ends) not in (1, 2) or not np.isfinite(ends).all():
        raise InputError(f"The {name} must be a number or a pair (low, high), not {values!r}")
    if ends[0] > ends[-1]:
        raise InputError(f"The {name} range {tuple(ends.tolist())} is reversed: give (low, high)")
    return float(ends[0]), float(ends[-1])


def _between(low: float, high: float, share: float) -> float:
    return low + (high - low) * share
