"""A config's model with a checkpoint's weights, outside a runner."""

import copy
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import Compose, default_collate
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, init_default_scope
from PIL import Image
from torch import Tensor

from mmcanon.canon import usable_device
from mmcanon.canon.scorers import require_positive
from mmcanon.errors import InputError
from mmcanon.evaluation import Prediction
from mmcanon.files import Photo, as_rgb, image_fault, read_image
from mmcanon.geometry import Pose
from mmcanon.limits import shape_fault
from mmcanon.mm.config import count_classes, evaluation_loader, evaluation_pipeline, use_trained_classes
from mmcanon.mm.tasks import task_of
from mmcanon.mm.transforms import Step, loading_steps

from ._weights import load_weights, read_checkpoint

Picture = str | os.PathLike[str] | Image.Image | np.ndarray
_Pixels = TypeVar("_Pixels", Tensor, np.ndarray)


class TrainedModel:
    """What `mmcanon.load` returns: a model in evaluation mode, with the steps that prepare its images.

    Attributes:
        model: The MMEngine model, a `torch.nn.Module`.
        classes: The names of its classes, or none if the checkpoint does not name them.
        config: The config that it was built from.
    """

    def __init__(self, config: Config, checkpoint: str | None, device: str | None = None) -> None:
        """Without a checkpoint, the model must bring its own weights."""
        target, self.config = usable_device(device or get_device()), copy.deepcopy(config)
        stored = {} if checkpoint is None else read_checkpoint(checkpoint)
        self.classes = use_trained_classes(self.config, stored)
        init_default_scope(config.get("default_scope", "mmpretrain"))
        self.model = build_model(self.config)
        if checkpoint is not None:
            load_weights(self.model, stored, checkpoint)
        self.model.to(target).eval()
        self.task = task_of(self.model)

    def predict(self, images: Picture | Iterable[Picture]) -> list[Any]:
        """A list with one result for each image: a `Classification`, a `Count` or an `Embedding`.

        An image is a path, a PIL image, or an (h, w, 3) array of RGB bytes. It may also be grey or have alpha.
        """
        is_one = isinstance(images, str | os.PathLike | Image.Image)
        is_one = is_one or (isinstance(images, np.ndarray) and images.ndim < 4)
        pictures: Any = [images] if is_one else images
        return [result for _, result in self._in_batches((None, self.loaded(image)) for image in pictures)]

    def predict_files(self, paths: Iterable[Path], faults: list[str]) -> Iterator[tuple[Path, Any]]:
        """Each usable image with its result, in order. What is wrong with the others is added to `faults`."""

        def usable() -> Iterator[tuple[Path, dict[str, Any]]]:
            for path in paths:
                try:
                    yield path, self.loaded(path)
                except InputError as error:
                    faults.append(str(error))

        return self._in_batches(usable())

    def loaded(self, image: Picture) -> dict[str, Any]:
        """The sample as it stands after the pipeline's loading steps."""
        loading = self.steps[: loading_steps(self.steps)]
        if isinstance(image, str | os.PathLike):
            path = Path(image).expanduser()
            if path.is_dir():
                raise InputError(f"{path} is a folder: give a list of the images in it")
            if fault := image_fault(path):
                raise InputError(f"{path} {fault}")
            if loading:
                return Compose(loading)({"img_path": str(path)})
            image = read_image(path)
        pixels = np.ascontiguousarray(self.swap_colours(_as_rgb(image), axis=2))
        if fault := shape_fault(*pixels.shape[:2]):
            raise InputError(f"The image {fault}")
        if loading and getattr(loading[0], "color_type", None) == "grayscale":
            pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
        if loading and getattr(loading[0], "to_float32", False):
            pixels = pixels.astype(np.float32)
        return {"img": pixels, "img_shape": pixels.shape[:2], "ori_shape": pixels.shape[:2]}

    def packed(self, loaded: dict[str, Any]) -> dict[str, Any]:
        """A loaded sample after the rest of the pipeline."""
        return Compose(self.steps[loading_steps(self.steps) :])(loaded)

    @cached_property
    def steps(self) -> Sequence[Step]:
        """The test pipeline."""
        if not (pipeline := evaluation_pipeline(self.config)):
            raise InputError(f"{self.config.filename} has no test_dataloader, whose pipeline would prepare the images")
        init_default_scope(self.config.get("default_scope", "mmpretrain"))
        return Compose(pipeline).transforms

    def swap_colours(self, images: _Pixels, axis: int = 1) -> _Pixels:
        """From RGB to the pipeline's order, or back. Files load as BGR, but datasets that hold pixels hold RGB."""
        if not loading_steps(self.steps):
            return images
        return images.flip(axis) if isinstance(images, Tensor) else np.flip(images, axis)

    def require_classifier(self, purpose: str) -> None:
        if not self.task.classifies:
            raise InputError(f"{purpose} needs a classifier, which {type(self.model).__name__} is not")

    @torch.no_grad()
    def classify(self, packed: Tensor) -> Prediction:
        """The scores and poses of a batch as the pipeline packs it."""
        self.require_classifier("This command")
        samples = self.model.test_step({"inputs": packed})
        if "pred_score" not in samples[0]:
            raise InputError("This command needs a classifier with one head")
        scores = torch.stack([sample.pred_score for sample in samples])
        if "pred_pose" not in samples[0]:
            return Prediction(scores)
        return Prediction(scores, Pose.cat([sample.pred_pose for sample in samples]))

    def _in_batches(self, samples: Iterable[tuple[Any, dict[str, Any]]]) -> Iterator[tuple[Any, Any]]:
        """Images that the pipeline leaves in different sizes never share a batch."""
        _ = self.steps  # a config without a pipeline is at fault, and not each image
        size = evaluation_loader(self.config).get("batch_size", 1)
        require_positive(batch_size=size)
        prepared = ((name, self.packed(loaded)) for name, loaded in samples)
        for _, alike in itertools.groupby(prepared, lambda pair: getattr(pair[1]["inputs"], "shape", None)):
            while batch := list(itertools.islice(alike, size)):
                with torch.no_grad():
                    answers = self.model.test_step(default_collate([packed for _, packed in batch]))
                for (name, _), answer in zip(batch, answers, strict=True):
                    yield name, self.task.prediction(answer, self.classes)


def build_model(config: Config) -> Any:
    """For one process, in the current scope, and without weights. The config is completed in place."""
    count_classes(config)
    if config.get("data_preprocessor") is not None:  # as the runner does
        config.model.setdefault("data_preprocessor", config.data_preprocessor)
    return revert_sync_batchnorm(MODELS.build(config.model))


def _as_rgb(image: object) -> np.ndarray:
    if isinstance(image, Image.Image):
        return Photo(image).rgb()
    if not isinstance(image, np.ndarray):
        raise InputError(f"An image must be a path, a PIL image or an array, not {type(image).__name__}")
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
        raise InputError(f"An array must hold (h, w, 3) RGB bytes, not {image.dtype} of shape {image.shape}")
    return as_rgb(Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image))
