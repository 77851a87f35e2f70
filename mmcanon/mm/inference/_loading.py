"""A config's model, outside a runner."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, init_default_scope
from mmpretrain.models import ImageClassifier

from mmcanon.canon import usable_device as named_device
from mmcanon.errors import InputError
from mmcanon.mm.config import count_classes, use_trained_classes

from ._weights import load_weights, read_checkpoint


def build_model(config: Config) -> Any:
    """For one process, in the current scope, and without weights. The config is completed in place."""
    count_classes(config)
    if config.get("data_preprocessor") is not None:  # as the runner does
        config.model.setdefault("data_preprocessor", config.data_preprocessor)
    return revert_sync_batchnorm(MODELS.build(config.model))


def trained_classifier(config: Config, checkpoint: str) -> tuple[Any, Sequence[str] | None]:
    """The model to export, with no weight left random, and the names of its classes if the checkpoint has them."""
    config, stored = copy.deepcopy(config), read_checkpoint(checkpoint)
    init_default_scope(config.get("default_scope", "mmpretrain"))
    use_trained_classes(config, stored)
    model = build_model(config)
    if not isinstance(model, ImageClassifier):
        raise InputError(f"Only a classifier with one head can be exported, and this is a {type(model).__name__}")
    if load_weights(model, stored, checkpoint):
        raise InputError(f"{checkpoint} has no canonicalizer: train one, or export with a plain config")
    return model, (stored.get("meta", {}).get("dataset_meta") or {}).get("classes")


def usable_device(device: str | None) -> torch.device:
    """The one named or, by default, the best there is."""
    return named_device(device or get_device())
