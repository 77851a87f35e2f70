"""Decoding each image once, where no worker does it in the background."""

from pathlib import Path

import numpy as np
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmcanon.files import read_image
from mmcanon.mm.datasets import leaf_datasets
from mmcanon.mm.transforms import LoadImage
from mmcanon.registry import HOOKS


@HOOKS.register_module()
class ImageCacheHook(Hook):
    """Keeps decoded images in memory during training, for loaders with `num_workers=0`. The pixels are the same.

    Args:
        megabytes: Once this much is kept, other images are decoded each time.
    """

    def __init__(self, megabytes: float = 1000) -> None:
        self._bytes_left = megabytes * 1e6
        self._images: dict[tuple[str | Path, int | None], np.ndarray] = {}

    def before_train(self, runner: Runner) -> None:
        loaders = [runner.train_dataloader, *([] if runner.val_loop is None else [runner.val_dataloader])]
        for leaf in (leaf for loader in loaders if not loader.num_workers for leaf in leaf_datasets(loader.dataset)):
            for step in leaf.pipeline.transforms:
                if isinstance(step, LoadImage):
                    step.read = self._read

    def after_train(self, runner: Runner) -> None:
        self._bytes_left += sum(image.nbytes for image in self._images.values())
        self._images.clear()

    def _read(self, path: str | Path, least_side: int | None) -> np.ndarray:
        if (image := self._images.get((path, least_side))) is None:
            image = read_image(path, least_side)
            if image.nbytes <= self._bytes_left:  # nothing is ever dropped: every image is needed equally often
                self._images[path, least_side] = image
                self._bytes_left -= image.nbytes
        return image
