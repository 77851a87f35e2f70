"""A config and its checkpoint, applied to image files that no dataset lists."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dataset import Compose, default_collate
from mmengine.structures import BaseDataElement

from mmcanon.errors import InputError
from mmcanon.files import image_fault
from mmcanon.mm.config import leaf_configs
from mmcanon.mm.transforms import loading_steps

from ._loading import load_model


class Predictor:
    """Images go through the config's test pipeline. The class names are the checkpoint's, so no data is needed."""

    def __init__(self, config: Config, checkpoint: str | None, device: str | None = None) -> None:
        if not config.get("test_dataloader") and not config.get("val_dataloader"):
            raise InputError(f"{config.filename} has no test_dataloader, whose pipeline would prepare the images")
        self.model, config, self.classes, _ = load_model(config, checkpoint, device)
        loader = config.get("test_dataloader") or config.val_dataloader
        pipeline = next(leaf_configs(loader["dataset"])).get("pipeline")
        self.settings = config.model, pipeline  # with the weights, these decide every prediction
        steps = Compose(pipeline).transforms
        loaded = loading_steps(steps)
        self._load = Compose(steps[:loaded] or [{"type": "mmcanon.LoadImage"}])
        self.prepare = Compose(steps[loaded:])
        self._batch_size = loader.get("batch_size", 1)
        self.faults: list[str] = []

    def __call__(self, paths: Sequence[Path]) -> Iterator[tuple[Path, BaseDataElement]]:
        """Each usable image with its prediction, in order. What is wrong with the others goes to `faults`."""
        for start in range(0, len(paths), self._batch_size):
            chosen = paths[start : start + self._batch_size]
            batch = {path: self.prepare(loaded) for path in chosen if (loaded := self.loaded(path))}
            if batch:
                with torch.no_grad():
                    samples = self.model.test_step(default_collate(list(batch.values())))
                yield from zip(batch, samples, strict=True)

    def loaded(self, path: Path) -> dict[str, Any] | None:
        if fault := image_fault(path):
            self.faults.append(f"{path} {fault}")
            return None
        try:
            return self._load({"img_path": str(path)})
        except InputError as error:  # damage that only decoding finds
            self.faults.append(str(error))
            return None
