"""Random sizes and patches for tasks that depend on how large things are in pixels."""

import numpy as np

from mmcanon.errors import InputError

from ._distributions import Range, Uniform, _between, _checked_range
from ._plane import Size
from ._warp import Warp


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
        if not 0 <= flip <= 1:
            raise InputError(f"The probability of a flip must be between 0 and 1, not {flip!r}")
        self.size, self.scales, self.flip = (side, side), ScaleDistribution(scale), flip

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
