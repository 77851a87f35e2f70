"""Judging a pretrained backbone by kNN or a linear layer, on clean and on distorted images."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from lightly.utils.benchmarking import knn_predict
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize
from torch.optim import SGD
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from mmcanon.console import track
from mmcanon.errors import InputError
from mmcanon.evaluation import SUBSETS, PerspectiveRecipe, SuiteResult, counterparts, perspective_suite, subset_folders
from mmcanon.files import read_image
from mmcanon.ssl._backbones import feature_count, weights_digest
from mmcanon.ssl._settings import Pretraining, Training
from mmcanon.ssl._transforms import DistortedView

from ._loading import LabelledImages, labelled_images, normalised, require_readable
from ._run import Run
from ._task import Task

_CROP_SHARE = 224 / 256
_BATCH_SIZE = 64
_KNN_TEMPERATURE = 0.07


class Probe:
    """One backbone on one labelled folder.

    Args:
        source: A recipe that distorts the test images as they are read, or the folder of a built set.
    """

    def __init__(
        self, backbone: nn.Module, settings: Pretraining, data: Path, source: PerspectiveRecipe | Path, run: Run
    ) -> None:
        self._backbone, self._settings, self._run = backbone.eval(), settings, run
        self._classes, self._train, test = labelled_images(data, run.split_version(LinearProbe.COMMAND))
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
        loader, device = self._loader(_TestImages(self._train, self._resize)), self._run.device
        training = ((images.to(device), labels) for images, labels in track(loader, "Training images"))
        backbone = self._backbone.to(device)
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
        subsets, device = list(filter(None, self._tests)), self._run.device
        result = perspective_suite(
            lambda images: model(images.to(device)), lambda name: self._loader(self._tests[name]), subsets
        )
        settings = {**self._source, "probe": probe, "pretraining": self._settings.as_dict()}
        return dataclasses.replace(result, settings=settings)

    def _loader(self, images: Dataset) -> DataLoader:
        return DataLoader(images, _BATCH_SIZE, num_workers=self._run.worker_count())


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


class NearestNeighbours(nn.Module):
    """The `k` training images with the most similar features vote, weighted by that similarity, as in DINO.

    `count` is the number of images in `training`. With it, their features are written straight into one tensor.
    """

    @torch.no_grad()
    def __init__(
        self, backbone: nn.Module, training: Iterable[tuple[Tensor, Tensor]], classes: int, k: int, count: int
    ) -> None:
        super().__init__()
        self.backbone = backbone
        start = 0
        for images, labels in training:
            features, end = normalize(backbone(images)), start + len(images)
            if start == 0:
                self.bank = features.new_empty(count, features.shape[1]).T
                self.labels = labels.new_empty(count, device=features.device)
            self.bank[:, start:end], self.labels[start:end], start = features.T, labels, end
        self.classes = classes
        self.k = min(k, len(self.labels))

    def forward(self, images: Tensor) -> Tensor:
        """Minus each class's rank: Lightly gives the order of the classes, not their votes."""
        features = normalize(self.backbone(images))
        return -knn_predict(features, self.bank, self.labels, self.classes, self.k, _KNN_TEMPERATURE).argsort(dim=1)


@dataclass(frozen=True, kw_only=True)
class LinearTraining(Training):
    min_scale: float = 0.08

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.min_scale <= 1:
            raise InputError(f"--min-scale must be above 0 and at most 1, not {self.min_scale}")


class LinearProbe(Task):
    """One layer that is trained on the features of a frozen backbone."""

    COMMAND = "probe"
    DEFAULTS: ClassVar[dict[str, Any]] = {"lr": 0.1, "batch_size": 256, "mobius_prob": 0.8}

    def __init__(self, backbone: nn.Module, classes: list[str], settings: LinearTraining) -> None:
        super().__init__(settings)
        self.backbone = backbone.eval().requires_grad_(False)
        features = feature_count(backbone, settings.size)
        layer = nn.Linear(features, len(classes))
        for parameter in layer.parameters():
            nn.init.zeros_(parameter)
        # Standardised features let one learning rate serve every backbone, and the whole is still linear.
        self.head = nn.Sequential(nn.BatchNorm1d(features, affine=False), layer)
        view = normalised(v2.RandomResizedCrop(settings.size, (settings.min_scale, 1)), v2.RandomHorizontalFlip())
        options = {name.removeprefix("mobius_"): value for name, value in settings.mobius.items()}
        self.transform = DistortedView(view, options.pop("prob"), **options)
        self._subject = {"classes": classes, "backbone": weights_digest(backbone)}

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.backbone(images))

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        images, labels = batch
        features = self.backbone(images)
        loss = cross_entropy(self.head(features), labels)
        self.report(loss, features)
        return loss

    def configure_optimizers(self) -> SGD:
        return SGD(self.head.parameters(), self.peak_lr, momentum=0.9)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["subject"] = self._subject

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["subject"] != self._subject:
            raise InputError("The probe to resume was trained on another backbone or other classes")
