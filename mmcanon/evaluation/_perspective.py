"""Accuracy under the eight distortions of ImageNet-PD."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmcanon.files import file_generator
from mmcanon.geometry import Mobius, MobiusDistribution

from ._loop import Batches, Predict, evaluate
from ._suite import SuiteResult, stable_share


class Subset(NamedTuple):
    view: str
    padding_mode: str


# In the order of the paper's Tables 6 and 7.
SUBSETS = {
    f"PD-{view[0].upper()}{mark}": Subset(view, padding_mode)
    for mark, padding_mode in (("", "constant"), ("I", "edge"))
    for view in ("top", "bottom", "left", "right")
}


@dataclass(frozen=True)
class PerspectiveRecipe:
    """How the subsets `PD-T` ... `PD-RI` are made, after ImageNet-PD (Chhipa et al.).

    Args:
        magnitude: The strength |c|, as one value or a range to draw from for each file.
        d: Below 1, the picture also shrinks. With 0.75, the subsets are as hard as the paper's.
        seed: With a file's name, it decides that file's magnitudes.
    """

    magnitude: float | Sequence[float] = (0.2, 0.3)
    d: float = 0.75
    seed: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "magnitude", MobiusDistribution(1, self.magnitude, self.d).magnitude)

    def mobius(self, view: str, path: str | Path) -> Mobius:
        """It depends on the file's name and its folder's name, and is the same for both backgrounds."""
        views = MobiusDistribution(1, self.magnitude, self.d, view)
        return views.draw(file_generator(path, self.seed, view).random) or Mobius()

    def distort(self, image: np.ndarray, subset: str, path: str | Path) -> np.ndarray:
        """The (h, w, channels) `image` of the file at `path`, as it appears in a `subset` such as `'PD-T'`."""
        view, padding_mode = SUBSETS[subset]
        return self.mobius(view, path).warp_image(image, padding_mode)

    def as_dict(self) -> dict[str, Any]:
        """The settings, as `results.json` holds them."""
        return {"magnitude": np.ravel(self.magnitude).tolist(), "d": self.d, "seed": self.seed}


def perspective_suite(
    predict: Predict, batches: Callable[[str | None], Batches], subsets: Sequence[str] = tuple(SUBSETS)
) -> SuiteResult:
    """Test under the eight distortions of ImageNet-PD (Chhipa et al.).

    Args:
        predict: From a batch of images to their class scores.
        batches: From a subset's name, or None for the original, to (images, labels), always in the same order.
        subsets: Those to test on.

    Returns:
        `top1` and `top5` on the original images and on each subset.
    """
    original = evaluate(predict, batches(None))
    changed = {subset: evaluate(predict, batches(subset)) for subset in subsets}
    conditions = {subset: outputs.accuracies() for subset, outputs in changed.items()}
    stable = stable_share(original, changed)
    return SuiteResult("perspective", len(original.labels), original.accuracies(), conditions, stable)
