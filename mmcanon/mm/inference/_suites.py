"""Running the robustness suites on a config's classifier, with a progress bar."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from mmengine.config import Config

from mmcanon.console import progress_bar
from mmcanon.errors import InputError
from mmcanon.evaluation import (
    SUBSETS,
    Batches,
    PerspectiveRecipe,
    RotationResult,
    RotoScaleResult,
    SuiteResult,
    TiltRecipe,
    counterparts,
    imagenet_e_suite,
    imagenet_x_suite,
    perspective_suite,
    read_manifest,
    rotation_suite,
    rotoscale_suite,
    subset_folders,
    tilt_suite,
)
from mmcanon.files import class_folders, image_fault
from mmcanon.mm.config import leaf_configs
from mmcanon.mm.datasets import IMAGENET_E_ORIGINALS

from ._evaluator import ClassifierEvaluator
from ._suite_steps import Distort, Redirect

_Condition = TypeVar("_Condition")


def measure_rotation(evaluator: ClassifierEvaluator, angles: int = 17) -> RotationResult:
    return rotation_suite(evaluator.predict, _with_progress(evaluator, evaluator.turned, angles), angles)


def measure_quarter_turns(evaluator: ClassifierEvaluator) -> RotationResult:
    """Four turns that keep every pixel."""
    result = rotation_suite(evaluator.predict, _with_progress(evaluator, evaluator.quarter_turned, 4), 4)
    return dataclasses.replace(result, suite="quarter")


def measure_rotoscale(evaluator: ClassifierEvaluator, angles: int, zoom_out: Sequence[float]) -> RotoScaleResult:
    passes = angles * len(set(zoom_out)) + (1 not in zoom_out)
    return rotoscale_suite(evaluator.predict, _with_progress(evaluator, evaluator.turned, passes), angles, zoom_out)


def measure_perspective(evaluator: ClassifierEvaluator, recipe: PerspectiveRecipe) -> SuiteResult:
    batches = _batches(evaluator, {subset: Distort(recipe, subset) for subset in SUBSETS})
    return dataclasses.replace(perspective_suite(evaluator.predict, batches), settings=recipe.as_dict())


def measure_tilt(evaluator: ClassifierEvaluator, recipe: TiltRecipe) -> SuiteResult:
    batches = _batches(evaluator, {condition: Distort(recipe, condition) for condition in recipe.conditions})
    return tilt_suite(evaluator.predict, batches, recipe)


def measure_pd_set(evaluator: ClassifierEvaluator, folder: Path) -> SuiteResult:
    steps, manifest = _redirects(evaluator, subset_folders(folder)), read_manifest(folder) or {}
    result = perspective_suite(evaluator.predict, _batches(evaluator, steps), list(steps))
    return dataclasses.replace(result, settings={"pd_set": str(folder), **manifest.get("settings", {})})


def use_imagenet_e(config: Config, data_root: str | None) -> None:
    """Put ImageNet-E's originals in place of the test set, behind the same pipeline."""
    if data_root is None:
        raise InputError("--suite imagenet-e needs --data-root: the folder with labels.txt and ori/")
    if config.get("test_dataloader"):
        pipeline = next(leaf_configs(config.test_dataloader.dataset))["pipeline"]
        config.test_dataloader.dataset = {"type": "mmcanon.ImageNetE", "data_root": data_root, "pipeline": pipeline}


def measure_imagenet_e(evaluator: ClassifierEvaluator) -> SuiteResult:
    root = Path(evaluator.dataset.data_root)
    steps = _redirects(evaluator, {name: root / name for name in class_folders(root) if name != IMAGENET_E_ORIGINALS})
    return imagenet_e_suite(evaluator.predict, _batches(evaluator, steps), list(steps))


def measure_imagenet_x(evaluator: ClassifierEvaluator, factors: Mapping[str, set[str]]) -> SuiteResult:
    return imagenet_x_suite(evaluator.predict, _batches(evaluator, {})(None), _paths(evaluator), factors)


def _paths(evaluator: ClassifierEvaluator) -> list[str]:
    samples = [evaluator.dataset.get_data_info(index) for index in range(len(evaluator.dataset))]
    if not all("img_path" in sample for sample in samples):
        raise InputError("This suite matches images by file name, but the test set holds pixels and no files")
    return [str(sample["img_path"]) for sample in samples]


def _redirects(evaluator: ClassifierEvaluator, folders: dict[str, Path]) -> dict[str, Redirect]:
    """Every file is found and checked before the first pass starts."""
    originals = _paths(evaluator)
    steps = {name: Redirect(counterparts(originals, folder)) for name, folder in folders.items()}
    for path in (path for step in steps.values() for path in step.paths.values()):
        if fault := image_fault(path):
            raise InputError(f"{path} {fault}")
    return steps


def _batches(
    evaluator: ClassifierEvaluator, steps: Mapping[str, Distort | Redirect]
) -> Callable[[str | None], Batches]:
    def batches(condition: str | None) -> Batches:
        return evaluator.batches(list if condition is None else steps[condition].insert)

    return _with_progress(evaluator, batches, len(steps) + 1)


def _with_progress(
    evaluator: ClassifierEvaluator, batches: Callable[[_Condition], Batches], passes: int
) -> Callable[[_Condition], Batches]:
    numbers = itertools.count(1)

    def tracked(condition: _Condition) -> Batches:
        with progress_bar() as progress:
            task = progress.add_task(f"Pass {next(numbers)} of {passes}", total=len(evaluator.dataset))
            for images, labels in batches(condition):
                yield images, labels
                progress.advance(task, len(labels))

    return tracked
