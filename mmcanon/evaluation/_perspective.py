"""Scores under the eight Möbius views of ImageNet-PD, and as a tilted camera sees the pictures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmcanon.errors import InputError
from mmcanon.files import file_generator
from mmcanon.geometry import Homography, Mobius, MobiusDistribution, TiltDistribution

from ._suite import Batches, Predict, SuiteResult, percent_unchanged, run_suite


class Subset(NamedTuple):
    view: str
    padding_mode: str


class Tilt(NamedTuple):
    degrees: float
    padding_mode: str


# In the order of the paper's Tables 6 and 7.
SUBSETS = {
    f"PD-{view[0].upper()}{mark}": Subset(view, padding_mode)
    for mark, padding_mode in (("", "constant"), ("I", "edge"))
    for view in ("top", "bottom", "left", "right")
}
_BACKGROUNDS = {"black": "constant", "edge": "edge"}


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

    @property
    def conditions(self) -> dict[str, Subset]:
        """The view and the padding mode of each subset, by its name."""
        return dict(SUBSETS)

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


@dataclass(frozen=True)
class TiltRecipe:
    """How the conditions `30-black` ... `60-edge` are made. An edge background keeps a black border from counting.

    Args:
        degrees: The tilts. Each gives two conditions, one for each background.
        focal_length: In halves of the image's longer side.
        seed: With a file's name, it decides the axis of that file's tilts.
    """

    degrees: Sequence[float] = (30, 45, 60)
    focal_length: float = 2
    seed: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "degrees", tuple(dict.fromkeys(np.ravel(self.degrees).tolist())))
        if not self.degrees:
            raise InputError("Give at least one tilt")
        for degrees in self.degrees:
            TiltDistribution(1, degrees, self.focal_length)

    @property
    def conditions(self) -> dict[str, Tilt]:
        """The tilt and the padding mode of each condition, by its name."""
        return {
            f"{degrees:g}-{background}": Tilt(degrees, padding_mode)
            for background, padding_mode in _BACKGROUNDS.items()
            for degrees in self.degrees
        }

    def homography(self, degrees: float, path: str | Path) -> Homography:
        """Its axis depends on the file's name and its folder's name, and is the same in all conditions."""
        tilts = TiltDistribution(1, degrees, self.focal_length)
        return tilts.draw(file_generator(path, self.seed, "tilt").random) or Homography()

    def distort(self, image: np.ndarray, condition: str, path: str | Path) -> np.ndarray:
        """The (h, w, channels) `image` of the file at `path`, as it appears under a `condition` such as `'30-edge'`."""
        degrees, padding_mode = self.conditions[condition]
        return self.homography(degrees, path).warp_image(image, padding_mode)

    def as_dict(self) -> dict[str, Any]:
        """The settings, as `results.json` holds them."""
        return {"degrees": list(self.degrees), "focal_length": self.focal_length, "seed": self.seed}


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
    original, *changed = passes = run_suite(predict, batches, [None, *subsets])
    figures = {subset: outputs.accuracies() for subset, outputs in zip(subsets, changed, strict=True)}
    return SuiteResult("perspective", len(original.labels), original.accuracies(), figures, percent_unchanged(passes))


def tilt_suite(
    predict: Predict, batches: Callable[[str | None], Batches], recipe: TiltRecipe | None = None
) -> SuiteResult:
    """Test on pictures as a tilted camera would see them.

    Args:
        predict: From a batch of images to their class scores.
        batches: From a condition's name, or None for the original, to (images, labels), always in the same order.
        recipe: The one whose `distort` made the images. By default, `TiltRecipe()`.

    Returns:
        `top1` and `top5` on the original images and under each of the recipe's conditions.
    """
    recipe = recipe or TiltRecipe()
    result = perspective_suite(predict, batches, list(recipe.conditions))
    return replace(result, suite="tilt", settings=recipe.as_dict())


def edge_filled_suite(
    figures_under: Callable[[str | None], dict[str, float]], recipe: PerspectiveRecipe | TiltRecipe, samples: int
) -> SuiteResult:
    """Any model's figures, under those of the recipe's conditions that leave no black border to get used to."""
    names = [name for name, condition in recipe.conditions.items() if condition.padding_mode == "edge"]
    suite, original = "tilt" if isinstance(recipe, TiltRecipe) else "perspective", figures_under(None)
    return SuiteResult(suite, samples, original, {name: figures_under(name) for name in names}, None, recipe.as_dict())
