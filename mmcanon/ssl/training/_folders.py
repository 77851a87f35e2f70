"""Which images of a folder are trained on, and which are tested."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmcanon.errors import InputError
from mmcanon.files import (
    class_folders,
    data_digest,
    held_out,
    identity,
    image_faults,
    image_files,
    refuse_faults,
    split_folders,
)


class LabelledImages(NamedTuple):
    paths: list[Path]
    labels: list[int]


def pretraining_images(root: Path) -> list[Path]:
    """All images below `root`, or only those of its `train/`, so that test images stay unseen."""
    folder = split_folders(root, allow_flat=True)["train"]
    paths = image_files(folder)
    if not paths:
        raise InputError(f"{folder} holds no images")
    return paths


def labelled_images(root: Path) -> tuple[list[str], LabelledImages, LabelledImages]:
    """The classes, the training set and the test set. Without a test folder, a fifth of each class is held out."""
    folders = split_folders(root, allow_flat=True)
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
        test = {name: held_out(paths, train_folder) for name, paths in train.items()}
        train = {name: sorted(set(paths) - set(test[name]), key=identity) for name, paths in train.items()}
    if not any(test.values()):
        raise InputError(f"{test_folder or train_folder} leaves no images in class folders to test on")
    classes = list(train)
    return classes, _labelled(train, classes), _labelled(test, classes)


def require_readable(paths: Sequence[Path]) -> None:
    refuse_faults(list(image_faults(paths).values()))


def images_digest(paths: Sequence[Path], labels: Sequence[int] | None) -> str:
    """It changes with the images and their labels, and not with the place of their folder."""
    folder = os.path.commonpath([path.parent for path in paths])
    return data_digest([*(identity(path.relative_to(folder)) for path in paths), labels], paths)


def _labelled(images: dict[str, list[Path]], classes: list[str]) -> LabelledImages:
    pairs = [(path, label) for label, name in enumerate(classes) for path in images.get(name, [])]
    return LabelledImages([path for path, _ in pairs], [label for _, label in pairs])
