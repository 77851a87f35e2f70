"""Settling which classes a config's model has, and which split its run had."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS, DefaultScope

from mmcanon.errors import InputError
from mmcanon.mm.tasks import task_of

from ._loading import dataset_configs, leaf_configs
from ._parts import type_name
from ._stored import stored_settings

_HOLD_OUT = ("ClassFolders", "IdentityFolders", "P2PNetLists", "PointFolder")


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
    """Give the head and the test folders the checkpoint's classes and split. Any names of classes are returned."""
    use_trained_split(config, checkpoint)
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


def use_trained_split(config: Config, checkpoint: dict[str, Any]) -> None:
    """Make the datasets hold out what they did when the checkpoint was trained."""
    if not (datasets := holding_out(config)) or not (before := holding_out(stored_settings(checkpoint))):
        return
    meta = checkpoint["meta"]
    # A run that went on from an earlier release's checkpoint has that release's split in its config.
    version = (before[0].get("trained_split") or {}).get("version")
    version = version or (meta.get("dataset_meta") or {}).get("split_version", 1)
    spared = [float(lot) for lot in meta.get("spared_lots", ())]
    if version == 1 or spared:
        for dataset in datasets:
            dataset["trained_split"] = {"version": int(version), "spared": spared}


def holding_out(config: Config | Mapping[str, Any]) -> list[dict[str, Any]]:
    """The configs of the datasets that may choose their own split."""
    return [dataset for dataset in dataset_configs(config) if type_name(dataset) in _HOLD_OUT]


def _lacks_class_count(config: Config) -> bool:
    head = config.model.get("head") if isinstance(config.model, dict) else None
    return isinstance(head, dict) and head.get("num_classes", 0) is None
