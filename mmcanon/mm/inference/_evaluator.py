"""A trained classifier and its test set, in the form that the robustness suites take."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import default_collate
from mmengine.registry import DATASETS
from torch import Tensor, nn
from torch.utils.data import DataLoader

from mmcanon.canon import Canonicalized, Canonicalizer
from mmcanon.errors import InputError
from mmcanon.evaluation import SUBSETS, PerspectiveRecipe, Prediction, TiltRecipe, counterparts
from mmcanon.files import image_fault
from mmcanon.geometry import Pose
from mmcanon.mm.datasets import leaf_datasets, require_readable_images
from mmcanon.mm.transforms import MobiusView, Step, TiltView, loading_steps, with_pose_step

from ._pictures import as_picture, caption
from ._trained import TrainedModel

Sample = dict[str, Any]


class ClassifierEvaluator:
    """A trained classifier and its config's test set. Without a checkpoint, the model must bring its own weights."""

    def __init__(self, config: Config, checkpoint: str | None, device: str | None = None) -> None:
        if not config.get("test_dataloader"):
            raise InputError(f"{config.filename} has no test_dataloader")
        self._trained = TrainedModel(config, checkpoint, device)
        self._trained.require_classifier("Measuring robustness")
        self.model = self._trained.model
        self._loader_config = self._trained.config.test_dataloader
        self.dataset = DATASETS.build(self._loader_config.dataset)
        require_readable_images(leaf_datasets(self.dataset))
        self._wrapped: Canonicalized | None = None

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

    def batches(self, change: Callable[[list[Step]], list[Step]] = list) -> DataLoader:
        """The images and labels of the test set, in order, through its pipeline as `change` rewrites it."""
        dataset = copy.deepcopy(self.dataset)
        for leaf in leaf_datasets(dataset):
            leaf.pipeline.transforms = change(leaf.pipeline.transforms)
        size, workers = self._loader_config.get("batch_size", 32), self._loader_config.get("num_workers", 0)
        return DataLoader(dataset, size, num_workers=workers, collate_fn=_images_and_labels)

    def turned(self, pose: Pose) -> DataLoader:
        return self.batches(lambda steps: with_pose_step(steps, partial(_always, pose)))

    def quarter_turned(self, pose: Pose) -> DataLoader:
        """Turns the whole frame and keeps every pixel, as a lost orientation tag does."""
        return self._after_loading(partial(_quarter_turn, round(pose.degrees.item() / 90)))

    def distorted(self, recipe: PerspectiveRecipe | TiltRecipe, condition: str | None) -> DataLoader:
        """Under one of the recipe's conditions, or as it is."""
        if condition is None:
            return self.batches()
        if isinstance(recipe, TiltRecipe):
            degrees, padding_mode = recipe.conditions[condition]
            return self._after_loading(TiltView(degrees, recipe.focal_length, recipe.seed, padding_mode=padding_mode))
        view, padding_mode = SUBSETS[condition]
        return self._after_loading(MobiusView(view, recipe.magnitude, recipe.d, padding_mode, seed=recipe.seed))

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

    def _after_loading(self, step: Step) -> DataLoader:
        return self.batches(lambda steps: [*steps[: loading_steps(steps)], step, *steps[loading_steps(steps) :]])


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


def _quarter_turn(count: int, sample: Sample) -> Sample:
    image = np.rot90(sample["img"], count).copy()
    return {**sample, "img": image, "img_shape": image.shape[:2]}


def _redirect(paths: Mapping[str, str], sample: Sample) -> Sample:
    return {**sample, "img_path": paths[str(sample["img_path"])]}
