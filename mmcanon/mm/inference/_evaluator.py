"""A trained model and its test set, in the form that the robustness suites take."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import default_collate, pseudo_collate
from mmengine.registry import DATASETS, METRICS
from torch import Tensor, nn
from torch.utils.data import DataLoader

from mmcanon.canon import Canonicalized, Canonicalizer
from mmcanon.console import track
from mmcanon.errors import InputError
from mmcanon.evaluation import PerspectiveRecipe, Prediction, SuiteResult, TiltRecipe, counterparts, edge_filled_suite
from mmcanon.files import image_fault
from mmcanon.geometry import Pose
from mmcanon.mm.datasets import leaf_datasets, require_readable_images
from mmcanon.mm.transforms import MobiusView, Step, TiltView, loading_steps, with_pose_step

from ._pictures import as_picture, caption
from ._trained import TrainedModel

Sample = dict[str, Any]
Change = Callable[[list[Step]], list[Step]]  # rewrites a pipeline


class _Evaluator:
    """A trained model and its config's test set. Without a checkpoint, the model must bring its own weights."""

    def __init__(self, config: Config, checkpoint: str | None, device: str | None = None) -> None:
        if not config.get("test_dataloader"):
            raise InputError(f"{config.filename} has no test_dataloader")
        self._trained = TrainedModel(config, checkpoint, device)
        self._check_task()
        self.model = self._trained.model
        self._loader_config = self._trained.config.test_dataloader
        self.dataset = DATASETS.build(self._loader_config.dataset)
        require_readable_images(leaf_datasets(self.dataset))

    def _check_task(self) -> None:
        """Before any image is read."""

    def _loader(self, change: Change, collate: Callable[[Any], Any], rows: list[int] | None = None) -> DataLoader:
        dataset = copy.deepcopy(self.dataset)
        for leaf in leaf_datasets(dataset):
            leaf.pipeline.transforms = change(leaf.pipeline.transforms)
        size, workers = self._loader_config.get("batch_size", 32), self._loader_config.get("num_workers", 0)
        return DataLoader(dataset, size, sampler=rows, num_workers=workers, collate_fn=collate)


class MetricEvaluator(_Evaluator):
    """For a counter or a re-identification model, whose task declares a `Robustness`."""

    def _check_task(self) -> None:
        if self._trained.task.robustness is None:
            raise InputError(f"{type(self.model).__name__} neither counts nor re-identifies")
        self._declared = self._trained.task.robustness

    def suite(self, recipe: PerspectiveRecipe | TiltRecipe) -> SuiteResult:
        return edge_filled_suite(partial(self.figures, recipe), recipe, len(self._rows(are_changed=True)))

    def figures(self, recipe: PerspectiveRecipe | TiltRecipe, condition: str | None) -> dict[str, float]:
        """Under one of the recipe's conditions, or on the images as they are."""
        changed = self._answers(_distortion(recipe, condition), self._rows(are_changed=True), condition or "Original")
        metric = METRICS.build(self._declared.metric)
        metric.process(None, changed + self._unchanged)
        figures = metric.compute_metrics(metric.results)
        return {name: figures[name] for name in self._declared.figures}

    @cached_property
    def _unchanged(self) -> list[Sample]:
        rows = self._rows(are_changed=False)
        return self._answers(list, rows, "Gallery") if rows else []

    def _rows(self, are_changed: bool) -> list[int]:
        samples = map(self.dataset.get_data_info, range(len(self.dataset)))
        return [row for row, sample in enumerate(samples) if self._declared.is_changed(sample) == are_changed]

    @torch.no_grad()
    def _answers(self, change: Change, rows: list[int], title: str) -> list[Sample]:
        batches = track(self._loader(change, pseudo_collate, rows), title)
        return [sample.cpu().to_dict() for batch in batches for sample in self.model.test_step(batch)]


class ClassifierEvaluator(_Evaluator):
    _wrapped: Canonicalized | None = None

    def _check_task(self) -> None:
        self._trained.require_classifier("Measuring robustness")

    def add_canonicalizer(self, canonicalizer: Canonicalizer, turns: int | None) -> None:
        """From now on, this canonicalizer sees each image first."""
        if hasattr(self.model, "canonicalizer"):
            raise InputError("This model has a canonicalizer of its own: leave out --canonicalizer")
        self._wrapped = Canonicalized(_RgbClassifier(self._trained), canonicalizer, turns=turns, mean=0, std=1 / 255)

    @torch.no_grad()
    def predict(self, images: Tensor) -> Prediction:
        if self._wrapped is None:
            scores, pose = self._trained.classify(images)
        elif images.dtype == torch.uint8:
            device = next(self.model.parameters()).device
            scores, pose = self._wrapped.with_poses(self._trained.swap_colours(images).to(device).float())
        else:
            raise InputError(f"--canonicalizer needs a test pipeline that packs bytes, not {images.dtype}")
        return Prediction(scores.cpu(), None if pose is None else pose.to("cpu"))

    def batches(self, change: Change = list) -> DataLoader:
        """The images and labels of the test set, in order, through its pipeline as `change` rewrites it."""
        return self._loader(change, _images_and_labels)

    def turned(self, pose: Pose) -> DataLoader:
        return self.batches(lambda steps: with_pose_step(steps, partial(_always, pose)))

    def quarter_turned(self, pose: Pose) -> DataLoader:
        """Turns the whole frame and keeps every pixel, as a lost orientation tag does."""
        return self.batches(_after_loading(partial(_quarter_turn, round(pose.degrees.item() / 90))))

    def distorted(self, recipe: PerspectiveRecipe | TiltRecipe, condition: str | None) -> DataLoader:
        """Under one of the recipe's conditions, or as it is."""
        return self.batches(_distortion(recipe, condition))

    def read_from(self, folders: Mapping[str, Path]) -> Callable[[str | None], DataLoader]:
        """From a folder's name to the test set with that folder's version of each image. All are checked now."""
        originals = self.paths()
        versions = {name: counterparts(originals, folder) for name, folder in folders.items()}
        for path in (path for paths in versions.values() for path in paths.values()):
            if fault := image_fault(path):
                raise InputError(f"{path} {fault}")

        def batches(name: str | None) -> DataLoader:
            if name is None:
                return self.batches()
            return self.batches(lambda steps: [partial(_redirect, versions[name]), *steps])

        return batches

    def paths(self) -> list[str]:
        samples = [self.dataset.get_data_info(index) for index in range(len(self.dataset))]
        if not all("img_path" in sample for sample in samples):
            raise InputError("This suite matches images by file name, but the test set holds pixels and no files")
        return [str(sample["img_path"]) for sample in samples]

    def alignment_examples(self, count: int = 100) -> tuple[list[np.ndarray], list[np.ndarray], list[str]] | None:
        """Seeded random test images, the same once aligned, and their poses in words. None without a canonicalizer."""
        picks = np.random.default_rng(0).permutation(len(self.dataset))[:count].tolist()
        before, after, captions = [], [], []
        for image in (self.dataset[index]["inputs"] for index in picks):
            pose = self.predict(image[None]).pose
            if pose is None:
                return None
            before.append(as_picture(image, self.model))
            after.append(pose.inverse().warp_image(before[-1]))
            captions.append(caption(pose[0]))
        return before, after, captions


def _distortion(recipe: PerspectiveRecipe | TiltRecipe, condition: str | None) -> Change:
    if condition is None:
        return list
    if isinstance(recipe, TiltRecipe):
        degrees, padding_mode = recipe.conditions[condition]
        return _after_loading(TiltView(degrees, recipe.focal_length, recipe.seed, padding_mode=padding_mode))
    view, padding_mode = recipe.conditions[condition]
    return _after_loading(MobiusView(view, recipe.magnitude, recipe.d, padding_mode, seed=recipe.seed))


def _after_loading(step: Step) -> Change:
    return lambda steps: [*steps[: loading_steps(steps)], step, _as_if_loaded, *steps[loading_steps(steps) :]]


class _RgbClassifier(nn.Module):
    """From RGB levels of 0 to 255 to class scores, as `Canonicalized` needs it."""

    def __init__(self, trained: TrainedModel) -> None:
        super().__init__()
        self.model, self._trained = trained.model, trained

    def forward(self, images: Tensor) -> Tensor:
        return self._trained.classify(self._trained.swap_colours(images)).scores


def _images_and_labels(samples: list[Sample]) -> tuple[Tensor, Tensor]:
    labels = [sample["data_samples"].get("gt_label") for sample in samples]
    if any(label is None or len(label) != 1 for label in labels):
        raise InputError("Measuring robustness needs exactly one label for each test image")
    return default_collate([sample["inputs"] for sample in samples]), torch.cat(labels)


# These steps are no lambdas, since they are pickled for the workers on macOS and Windows.
def _always(pose: Pose, _: Sample) -> Pose:
    return pose


def _as_if_loaded(sample: Sample) -> Sample:
    """Later steps measure from the changed image, as they would from a file."""
    return {key: value for key, value in sample.items() if key != "warp"}


def _quarter_turn(count: int, sample: Sample) -> Sample:
    image = np.rot90(sample["img"], count).copy()
    return {**sample, "img": image, "img_shape": image.shape[:2]}


def _redirect(paths: Mapping[str, str], sample: Sample) -> Sample:
    return {**sample, "img_path": paths[str(sample["img_path"])]}
