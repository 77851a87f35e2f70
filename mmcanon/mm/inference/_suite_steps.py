"""The pipeline steps through which a suite changes a config's test images."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mmcanon.evaluation import PerspectiveRecipe, TiltRecipe
from mmcanon.mm.transforms import Step, loading_steps


class _AfterLoading:
    def insert(self, steps: list[Step]) -> list[Step]:
        loaded = loading_steps(steps)
        return [*steps[:loaded], self, *steps[loaded:]]

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError


@dataclass
class QuarterTurn(_AfterLoading):
    """Turns the whole frame counter-clockwise, as a lost orientation tag does."""

    count: int

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        image = np.rot90(results["img"], self.count).copy()
        return {**results, "img": image, "img_shape": image.shape[:2]}


@dataclass
class Distort(_AfterLoading):
    """Makes a perspective subset, or a tilted one, on the fly."""

    recipe: PerspectiveRecipe | TiltRecipe
    subset: str

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        name = results.get("img_path") or str(results["sample_idx"])
        return {**results, "img": self.recipe.distort(results["img"], self.subset, name)}


@dataclass
class Redirect:
    """Loads another file in place of each test image."""

    paths: dict[str, str]

    def insert(self, steps: list[Step]) -> list[Step]:
        return [self, *steps]

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        return {**results, "img_path": self.paths[str(results["img_path"])]}
