"""Which images are trained on and tested, in batches that do not depend on workers, processes or a resume."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from lightly.transforms.utils import IMAGENET_NORMALIZE
from PIL import Image
from torch.utils.data import Dataset, DistributedSampler
from torchvision.transforms import v2

from mmcanon.errors import InputError
from mmcanon.files import (
    SPLIT_VERSION,
    HoldOut,
    class_folders,
    data_digest,
    image_faults,
    image_files,
    path_key,
    read_image,
    refuse_faults,
    refuse_splits_within,
    split_folders,
    without_copies,
)


class LabelledImages(NamedTuple):
    paths: list[Path]
    labels: list[int]


def pretraining_images(root: Path, split_version: int = SPLIT_VERSION) -> list[Path]:
    """All images below `root`, or only those of its `train/`, so that test images stay unseen."""
    folder = _split_folders(root, split_version)["train"]
    paths = image_files(folder)
    if not paths:
        raise InputError(f"{folder} holds no images")
    return paths


def labelled_images(root: Path, split_version: int = SPLIT_VERSION) -> tuple[list[str], LabelledImages, LabelledImages]:
    """The classes, the training set and the test set. Without a test folder, about a fifth is held out."""
    folders = _split_folders(root, split_version)
    train_folder = folders["train"]
    test_folder = folders.get("val") or folders.get("test")  # ImageNet's test/ has no labels
    train = class_folders(train_folder)
    if len(train) < 2:
        raise InputError(f"A probe needs labels: {train_folder} must hold two or more class folders with images")
    if test_folder:
        test = class_folders(test_folder)
        if unknown := [name for name in test if name not in train]:
            raise InputError(f"{test_folder / unknown[0]} is not one of the classes in {train_folder}")
    else:
        train, test = HoldOut(version=split_version).divide(train, train_folder)
    if not any(test.values()):
        raise InputError(f"{test_folder or train_folder} leaves no images in class folders to test on")
    classes = list(train)
    training, testing = _labelled(train, classes), _labelled(test, classes)
    labels = dict(zip(*testing, strict=True))
    kept = without_copies(testing.paths, training.paths)
    return classes, training, LabelledImages(kept, [labels[path] for path in kept])


def require_readable(paths: Sequence[Path]) -> None:
    refuse_faults(list(image_faults(paths).values()))


def images_digest(paths: Sequence[Path], labels: Sequence[int] | None) -> str:
    """It changes with the images and their labels, and not with the place of their folder."""
    folder = os.path.commonpath([path.parent for path in paths])
    return data_digest([*(path_key(path.relative_to(folder)) for path in paths), labels], paths)


def _split_folders(root: Path, split_version: int) -> dict[str, Path]:
    folders = split_folders(root, allow_flat=True)
    if folders["train"] == root and split_version > 1:  # earlier runs were trained on such folders
        refuse_splits_within(root)
    return folders


def _labelled(images: dict[str, list[Path]], classes: list[str]) -> LabelledImages:
    pairs = [(path, label) for label, name in enumerate(classes) for path in images.get(name, [])]
    return LabelledImages([path for path, _ in pairs], [label for _, label in pairs])


def seed_of(*place: int) -> int:
    return int(np.random.SeedSequence(place).generate_state(1)[0])


def normalised(*steps: Callable[..., Any]) -> v2.Compose:
    """These steps on a PIL image, and then the tensor that Lightly's views end in."""
    to_tensor = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True)]
    return v2.Compose([*steps, *to_tensor, v2.Normalize(**IMAGENET_NORMALIZE)])


class TrainingImages(Dataset):
    """Indexed by (epoch, index). Without labels, all are 0."""

    def __init__(
        self,
        paths: Sequence[Path],
        transform: Callable[..., Any],
        seed: int,
        labels: Sequence[int] | None = None,
        least_side: int | None = None,
    ) -> None:
        # Arrays, because forked workers end up copying every Python object that they touch.
        self._paths = np.array([bytes(path) for path in paths])
        self._labels = np.zeros(len(paths), int) if labels is None else np.array(labels)
        self._transform = transform
        self._seed = seed
        self._least_side = least_side

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, key: tuple[int, int]) -> tuple[Any, int]:
        _, index = key
        seed = seed_of(self._seed, *key)
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed_of(seed))  # Lightly's blur and solarisation draw from NumPy
        image = Image.fromarray(read_image(os.fsdecode(self._paths[index]), self._least_side))
        return self._transform(image), int(self._labels[index])


class EpochSampler(DistributedSampler):
    """Sends the epoch along with each index, which is how it reaches persistent workers."""

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return ((self.epoch, index) for index in super().__iter__())
