"""Settling which classes a config's model has."""

from collections.abc import Sequence
from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS, DefaultScope

from mmcanon.errors import InputError
from mmcanon.mm.tasks import task_of

from ._loading import leaf_configs


def count_classes(config: Config) -> None:
    """Fill in `model.head.num_classes=None` from the training data."""
    if not _lacks_class_count(config):
        return
    loader = config.get("train_dataloader") or config.test_dataloader
    with DefaultScope.overwrite_default_scope(config.get("default_scope")):
        classes = DATASETS.build(next(leaf_configs(loader["dataset"]))).metainfo.get("classes")
    if not classes:
        raise InputError("The dataset does not name its classes, so set model.head.num_classes")
    config.model.head.num_classes = len(classes)


def use_trained_classes(config: Config, checkpoint: dict[str, Any]) -> Sequence[str]:
    """Give the head and the test folders the checkpoint's classes, whose names are returned if it has them."""
    meta = checkpoint.get("meta") or {}
    trained = meta.get("dataset_meta") or {}
    classes = trained.get("classes") or meta.get("CLASSES") or ()
    if _lacks_class_count(config) and (classes or task_of(config.model).tests_without_classes):
        config.model.head.num_classes = len(classes) or 1
    if trained.get("classes_are_folders") and config.get("test_dataloader"):
        for dataset in leaf_configs(config.test_dataloader.dataset):
            if dataset.get("type") == "mmcanon.ClassFolders":  # its folders may be fewer, or sort differently
                dataset.setdefault("classes", list(classes))
    return classes


def _lacks_class_count(config: Config) -> bool:
    head = config.model.get("head") if isinstance(config.model, dict) else None
    return isinstance(head, dict) and head.get("num_classes", 0) is None
