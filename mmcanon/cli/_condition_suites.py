"""Running the perspective, tilt, ImageNet-E and ImageNet-X suites on a subject, with a progress bar."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from mmengine.config import Config
from rich.console import Console
from rich.progress import Progress
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.evaluation import (
    PerspectiveRecipe,
    SuiteResult,
    TiltRecipe,
    imagenet_e_suite,
    imagenet_x_suite,
    perspective_suite,
    tilt_suite,
)
from mmcanon.evaluation._counterparts import counterparts
from mmcanon.evaluation._pd_set import read_manifest, subset_folders
from mmcanon.evaluation._perspective import SUBSETS
from mmcanon.evaluation._suite import Batches
from mmcanon.files import class_folders, image_fault
from mmcanon.mm._config import leaf_configs
from mmcanon.mm._subject import Subject
from mmcanon.mm._suite_steps import Distort, Redirect
from mmcanon.mm.datasets._imagenet_e import ORIGINAL


def measure_on_the_fly(subject: Subject, recipe: PerspectiveRecipe) -> SuiteResult:
    batches = _batches(subject, {subset: Distort(recipe, subset) for subset in SUBSETS})
    return dataclasses.replace(perspective_suite(subject.predict, batches), settings=recipe.as_dict())


def measure_tilt(subject: Subject, recipe: TiltRecipe) -> SuiteResult:
    batches = _batches(subject, {condition: Distort(recipe, condition) for condition in recipe.conditions})
    return tilt_suite(subject.predict, batches, recipe)


def measure_built_set(subject: Subject, folder: Path) -> SuiteResult:
    steps, manifest = _redirects(subject, subset_folders(folder)), read_manifest(folder) or {}
    result = perspective_suite(subject.predict, _batches(subject, steps), list(steps))
    return dataclasses.replace(result, settings={"pd_set": str(folder), **manifest.get("settings", {})})


def use_imagenet_e(config: Config, data_root: str | None) -> None:
    """Put ImageNet-E's originals in place of the test set, behind the same pipeline."""
    if data_root is None:
        raise InputError("--suite imagenet-e needs --data-root: the folder with labels.txt and ori/")
    if config.get("test_dataloader"):
        pipeline = next(leaf_configs(config.test_dataloader.dataset))["pipeline"]
        config.test_dataloader.dataset = {"type": "mmcanon.ImageNetE", "data_root": data_root, "pipeline": pipeline}


def measure_imagenet_e(subject: Subject) -> SuiteResult:
    root = Path(subject.dataset.data_root)
    steps = _redirects(subject, {name: root / name for name in class_folders(root) if name != ORIGINAL})
    return imagenet_e_suite(subject.predict, _batches(subject, steps), list(steps))


def measure_imagenet_x(subject: Subject, factors: Mapping[str, set[str]]) -> SuiteResult:
    return imagenet_x_suite(subject.predict, _batches(subject, {})(None), _paths(subject), factors)


def _paths(subject: Subject) -> list[str]:
    samples = [subject.dataset.get_data_info(index) for index in range(len(subject.dataset))]
    if not all("img_path" in sample for sample in samples):
        raise InputError("This suite matches images by file name, but the test set holds pixels and no files")
    return [str(sample["img_path"]) for sample in samples]


def _redirects(subject: Subject, folders: dict[str, Path]) -> dict[str, Redirect]:
    """Every file is found and checked before the first pass starts."""
    originals = _paths(subject)
    steps = {name: Redirect(counterparts(originals, folder)) for name, folder in folders.items()}
    for path in (path for step in steps.values() for path in step.paths.values()):
        if fault := image_fault(path):
            raise InputError(f"{path} {fault}")
    return steps


def _batches(subject: Subject, steps: Mapping[str, Distort | Redirect]) -> Callable[[str | None], Batches]:
    def batches(condition: str | None) -> Iterator[tuple[Tensor, Tensor]]:
        number = [None, *steps].index(condition) + 1
        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            task = progress.add_task(f"Pass {number} of {len(steps) + 1}", total=len(subject.dataset))
            for images, labels in subject.batches(list if condition is None else steps[condition].insert):
                yield images, labels
                progress.advance(task, len(labels))

    return batches
