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
    """How the subsets `PD-T` ... `PD-RI` are made. With d = 0.75 they are as hard as the paper's."""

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
        view, padding_mode = SUBSETS[subset]
        return self.mobius(view, path).warp_image(image, padding_mode)

    def as_dict(self) -> dict[str, Any]:
        return {"magnitude": np.ravel(self.magnitude).tolist(), "d": self.d, "seed": self.seed}


def perspective_suite(
    predict: Predict, batches: Callable[[str | None], Batches], subsets: Sequence[str] = tuple(SUBSETS)
) -> SuiteResult:
    """Top-1 and top-5 on the original images and on each subset.

    Args:
        predict: From a batch of images to their class scores.
        batches: From a subset's name, or None for the original, to (images, labels), always in the same order.
        subsets: Those to test on.
    """
    original = evaluate(predict, batches(None))
    changed = {subset: evaluate(predict, batches(subset)) for subset in subsets}
    conditions = {subset: outputs.accuracies() for subset, outputs in changed.items()}
    stable = stable_share(original, changed)
    return SuiteResult("perspective", len(original.labels), original.accuracies(), conditions, stable)
