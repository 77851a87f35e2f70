"""Judging a pretrained backbone by kNN or a linear layer, on clean and on distorted images."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from mmcanon.console import track
from mmcanon.errors import InputError
from mmcanon.evaluation import SUBSETS, PerspectiveRecipe, SuiteResult, counterparts, perspective_suite, subset_folders
from mmcanon.files import read_image
from mmcanon.ssl._settings import Pretraining

from ._folders import LabelledImages, labelled_images, require_readable
from ._knn import NearestNeighbours
from ._linear import LinearProbe, LinearTraining
from ._loading import normalised
from ._run import Run

_CROP_SHARE = 224 / 256
_BATCH_SIZE = 64


class Probe:
    """One backbone on one labelled folder.

    Args:
        source: A recipe that distorts the test images as they are read, or the folder of a built set.
    """

    def __init__(
        self, backbone: nn.Module, settings: Pretraining, data: Path, source: PerspectiveRecipe | Path, run: Run
    ) -> None:
        self._backbone, self._settings, self._run = backbone.eval(), settings, run
        self._classes, self._train, test = labelled_images(data)
        require_readable(test.paths)
        self._resize = normalised(v2.Resize(round(settings.size / _CROP_SHARE)), v2.CenterCrop(settings.size))
        self._tests: dict[str | None, _TestImages] = {None: _TestImages(test, self._resize)}
        if isinstance(source, PerspectiveRecipe):
            self._tests |= {name: _TestImages(test, self._resize, (source, name)) for name in SUBSETS}
            self._source = source.as_dict()
        else:
            for name, folder in subset_folders(source).items():
                found = counterparts(list(map(str, test.paths)), folder)
                paths = [Path(found[str(path)]) for path in test.paths]
                require_readable(paths)
                self._tests[name] = _TestImages(LabelledImages(paths, test.labels), self._resize)
            self._source = {"pd_set": str(source)}

    def knn(self, neighbours: int = 20) -> SuiteResult:
        if neighbours < 1:
            raise InputError(f"--neighbours must be at least 1, not {neighbours}")
        require_readable(self._train.paths)
        training = self._batches(_TestImages(self._train, self._resize), "Training images")
        backbone = self._backbone.to(self._run.device)
        model = NearestNeighbours(backbone, training, len(self._classes), neighbours, len(self._train.paths))
        return self._measure(model, {"protocol": "knn", "neighbours": model.k})

    def linear(self, **given: Any) -> SuiteResult | None:
        """`given` are fields of `LinearTraining`. In a distributed run, only the first process gets the result."""
        defaults = {"size": self._settings.size, **self._settings.mobius, **LinearProbe.DEFAULTS}
        defaults["batch_size"] = min(defaults["batch_size"], len(self._train.paths))
        settings = LinearTraining(**self._run.settings(LinearProbe.COMMAND, defaults, given))
        model = LinearProbe(self._backbone, self._classes, settings)
        if not self._run.fit(model, *self._train).is_global_zero:
            return None
        return self._measure(model.to(self._run.device).eval(), {"protocol": "linear", **settings.as_dict()})

    def _measure(self, model: nn.Module, probe: dict[str, Any]) -> SuiteResult:
        subsets = list(filter(None, self._tests))
        result = perspective_suite(model, lambda name: self._batches(self._tests[name], name or "Original"), subsets)
        settings = {**self._source, "probe": probe, "pretraining": self._settings.as_dict()}
        return dataclasses.replace(result, settings=settings)

    def _batches(self, images: Dataset, title: str) -> Iterator[tuple[Tensor, Tensor]]:
        loader, device = DataLoader(images, _BATCH_SIZE, num_workers=self._run.worker_count()), self._run.device
        for batch, labels in track(loader, title):
            yield batch.to(device), labels


@dataclass
class _TestImages(Dataset):
    images: LabelledImages
    transform: Callable[[Image.Image], Tensor]
    distortion: tuple[PerspectiveRecipe, str] | None = None

    def __len__(self) -> int:
        return len(self.images.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        path = self.images.paths[index]
        pixels: np.ndarray = read_image(path)
        if self.distortion:
            recipe, subset = self.distortion
            pixels = recipe.distort(pixels, subset, path)
        return self.transform(Image.fromarray(pixels)), self.images.labels[index]
