"""Accuracy when the pictures are seen by a tilted camera."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmcanon.errors import InputError
from mmcanon.files import file_generator
from mmcanon.geometry import Homography, TiltDistribution

from ._loop import Batches, Predict
from ._perspective import perspective_suite
from ._suite import SuiteResult

_BACKGROUNDS = {"black": "constant", "edge": "edge"}


class Tilt(NamedTuple):
    degrees: float
    padding_mode: str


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
