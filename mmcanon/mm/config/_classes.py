"""Settling which classes a config's model has."""

from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS, DefaultScope

from mmcanon.errors import InputError

from ._loading import leaf_configs


def count_classes(config: Config) -> None:
    """Fill in `model.head.num_classes=None` from the training data."""
    if not lacks_class_count(config):
        return
    loader = config.get("train_dataloader") or config.test_dataloader
    with DefaultScope.overwrite_default_scope(config.get("default_scope")):
        classes = DATASETS.build(next(leaf_configs(loader["dataset"]))).metainfo.get("classes")
    if not classes:
        raise InputError("The dataset does not name its classes, so set model.head.num_classes")
    config.model.head.num_classes = len(classes)


def use_trained_classes(config: Config, checkpoint: dict[str, Any]) -> None:
    """Label test folders by the names that the checkpoint was trained on. Their order there may differ."""
    if lacks_class_count(config) and config.model.get("type") == "mmcanon.ClipReIdent":
        config.model.head.num_classes = 1  # its classifier serves only in training, so no data need be counted
    trained = checkpoint.get("meta", {}).get("dataset_meta") or {}
    if not trained.get("classes_are_folders") or not config.get("test_dataloader"):
        return
    for dataset in leaf_configs(config.test_dataloader.dataset):
        if dataset["type"] == "mmcanon.ClassFolders":
            dataset.setdefault("classes", list(trained["classes"]))
    if lacks_class_count(config):
        config.model.head.num_classes = len(trained["classes"])


def lacks_class_count(config: Config) -> bool:
    head = config.model.get("head") if isinstance(config.model, dict) else None
    return isinstance(head, dict) and head.get("num_classes", 0) is None
