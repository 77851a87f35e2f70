"""A config and its checkpoint, in the form that the robustness suites take."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import default_collate
from mmengine.registry import DATASETS
from torch import Tensor
from torch.utils.data import DataLoader

from mmcanon.canon import Canonicalizer
from mmcanon.errors import InputError
from mmcanon.evaluation import Prediction
from mmcanon.geometry import Pose
from mmcanon.mm.datasets import leaf_datasets, require_readable_images
from mmcanon.mm.transforms import Step, loading_steps, with_pose_step

from ._loading import load_model
from ._packed import PackedClassifier, with_canonicalizer
from ._pictures import as_picture, caption
from ._suite_steps import QuarterTurn


class ClassifierEvaluator:
    """A trained classifier and its config's test set. Without a checkpoint, the model must bring its own weights."""

    def __init__(self, config: Config, checkpoint: str | None, device: str | None = None) -> None:
        if not config.get("test_dataloader"):
            raise InputError(f"{config.filename} has no test_dataloader")
        self.model, config, *_ = load_model(config, checkpoint, device)
        self._loader_config = config.test_dataloader
        self.dataset = DATASETS.build(self._loader_config.dataset)
        self._leaves = leaf_datasets(self.dataset)
        self._clean_steps = [leaf.pipeline.transforms for leaf in self._leaves]
        require_readable_images(self._leaves)
        self._classifier: Callable[[Tensor], Prediction] = PackedClassifier(self.model)

    def add_canonicalizer(self, canonicalizer: Canonicalizer, turns: int | None) -> None:
        """From now on, this canonicalizer sees each image first."""
        holds_bgr = loading_steps(self._clean_steps[0]) > 0
        self._classifier = with_canonicalizer(canonicalizer, self.model, turns, holds_bgr)

    @torch.no_grad()
    def predict(self, images: Tensor) -> Prediction:
        scores, pose = self._classifier(images)
        return Prediction(scores.cpu(), None if pose is None else pose.to("cpu"))

    def batches(self, change: Callable[[list[Step]], list[Step]]) -> Iterator[tuple[Tensor, Tensor]]:
        """The images and labels of the test set, in order, through its pipeline as `change` rewrites it."""
        for leaf, steps in zip(self._leaves, self._clean_steps, strict=True):
            leaf.pipeline.transforms = change(steps)
        size, workers = self._loader_config.get("batch_size", 32), self._loader_config.get("num_workers", 0)
        try:
            for batch in DataLoader(self.dataset, size, num_workers=workers, collate_fn=default_collate):
                labels = [sample.get("gt_label") for sample in batch["data_samples"]]
                if any(label is None or len(label) != 1 for label in labels):
                    raise InputError("Measuring robustness needs exactly one label for each test image")
                yield batch["inputs"], torch.cat(labels)
        finally:
            for leaf, steps in zip(self._leaves, self._clean_steps, strict=True):
                leaf.pipeline.transforms = steps

    def turned(self, pose: Pose) -> Iterator[tuple[Tensor, Tensor]]:
        return self.batches(lambda steps: with_pose_step(steps, _Always(pose)))

    def quarter_turned(self, pose: Pose) -> Iterator[tuple[Tensor, Tensor]]:
        return self.batches(QuarterTurn(round(pose.degrees.item() / 90)).insert)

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


@dataclass
class _Always:
    pose: Pose

    def __call__(self, results: dict[str, Any]) -> Pose:
        return self.pose
