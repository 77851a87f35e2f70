"""Training a head on the features of a frozen backbone, which are computed once."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from mmengine.dataset import BaseDataset, Compose
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor
from torch.utils.data import Dataset

from mmcanon.canon.scorers import require_positive
from mmcanon.errors import InputError
from mmcanon.mm.datasets import leaf_datasets
from mmcanon.mm.models import ScorerBackbone
from mmcanon.mm.transforms import Step, loading_steps
from mmcanon.registry import HOOKS

from ._access import bare_model
from ._bootstrap import BootstrapHook
from ._checkpoints import seed_all
from ._shared_work import KeptWork

_IMAGES_A_BATCH = 8


@HOOKS.register_module()
class FeatureCacheHook(Hook):
    """Runs a `ScorerBackbone` once on a few augmented views of each training image. The epochs then use those features.

    They take 2 bytes a channel and view in each process's memory. With any other backbone, the hook does nothing.

    Args:
        views: How many times each image passes through the training pipeline.
    """

    priority = "BELOW_NORMAL"  # after the images have been aligned

    def __init__(self, views: int = 4) -> None:
        require_positive(views=views)
        self.views = views
        self._pipelines: list[tuple[BaseDataset, Compose]] = []

    def before_train(self, runner: Runner) -> None:
        model: Any = bare_model(runner)
        if not isinstance(getattr(model, "backbone", None), ScorerBackbone) or runner.iter >= runner.max_iters:
            return
        aligning = next((hook for hook in runner.hooks if isinstance(hook, BootstrapHook)), None)
        if aligning is None:
            raise InputError("FeatureCacheHook needs aligned images: add dict(type='mmcanon.BootstrapHook') before it")
        if getattr(model.data_preprocessor, "batch_augments", None) is not None:
            raise InputError("Mixup and CutMix blend images, so they cannot be combined with FeatureCacheHook")

        def features(batch: Tensor) -> Tensor:
            images = model.data_preprocessor({"inputs": batch.flatten(0, 1)}, training=False)["inputs"]
            return model.features(images, None, "backbone")[0].unflatten(0, batch.shape[:2]).half()

        for number, leaf in enumerate(leaf_datasets(runner.train_dataloader.dataset)):
            description = f"Computing the features of {self.views} views of {len(leaf):,} training images"
            work = KeptWork(runner, description, torch.tensor(number), aligning.table[:].as_tensor())
            views = _Views(leaf, self.views, (runner.seed, number))
            kept = work.map_batches(features, views, _IMAGES_A_BATCH, runner.train_dataloader.num_workers)
            self._pipelines.append((leaf, leaf.pipeline))
            leaf.pipeline = Compose([_PackFeatures(kept, leaf.pipeline.transforms[-1])])

    def after_train(self, runner: Runner) -> None:
        while self._pipelines:
            leaf, pipeline = self._pipelines.pop()
            leaf.pipeline = pipeline


@dataclass
class _Views(Dataset):
    """(views, channels, h, w) for each sample, from one decoding. They do not depend on which process makes them."""

    leaf: BaseDataset
    count: int
    seeds: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.leaf)

    def __getitem__(self, index: int) -> Tensor:
        steps = self.leaf.pipeline.transforms
        loaded = Compose(steps[: loading_steps(steps)])(self.leaf.get_data_info(index))
        seed_all(*self.seeds, index)
        views = [loaded and Compose(steps[loading_steps(steps) :])(copy.deepcopy(loaded)) for _ in range(self.count)]
        if not all(views):
            raise InputError(f"The training pipeline dropped sample {index}, so it has no features")
        return torch.stack([view["inputs"] for view in views])


@dataclass
class _PackFeatures:
    """The whole pipeline during the epochs. One black pixel stands in for the image."""

    features: Tensor
    pack: Step

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        packed = self.pack({**results, "img": np.zeros((1, 1, 3), np.uint8)})
        packed["data_samples"].set_field(self.features[results["sample_idx"]].float(), "view_features")
        return packed
