"""A config's model, outside a runner."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, init_default_scope

from mmcanon.canon import usable_device
from mmcanon.mm.config import count_classes, lacks_class_count, use_trained_classes, use_trained_scale

from ._weights import load_weights, read_checkpoint


class LoadedModel(NamedTuple):
    model: Any
    config: Config  # a copy, whose head and test set have the checkpoint's classes
    classes: Sequence[str]  # empty if the checkpoint does not name them
    untrained: list[str]  # the weights of a canonicalizer that a stock checkpoint lacks


def load_model(config: Config, checkpoint: str | None, device: str | None = None) -> LoadedModel:
    """The config's model with the checkpoint's weights, in evaluation mode, by default on the best device there is.

    No data is needed if the checkpoint names its classes. Without a checkpoint, the model must bring its own weights.
    """
    target, config = usable_device(device or get_device()), copy.deepcopy(config)
    stored = {} if checkpoint is None else read_checkpoint(checkpoint)
    meta = stored.get("meta") or {}
    classes = (meta.get("dataset_meta") or {}).get("classes") or meta.get("CLASSES") or ()
    use_trained_classes(config, stored)
    use_trained_scale(config, stored)
    if classes and lacks_class_count(config):
        config.model.head.num_classes = len(classes)
    init_default_scope(config.get("default_scope", "mmpretrain"))
    model = build_model(config)
    untrained = [] if checkpoint is None else load_weights(model, stored, checkpoint)
    return LoadedModel(model.to(target).eval(), config, classes, untrained)


def build_model(config: Config) -> Any:
    """For one process, in the current scope, and without weights. The config is completed in place."""
    count_classes(config)
    if config.get("data_preprocessor") is not None:  # as the runner does
        config.model.setdefault("data_preprocessor", config.data_preprocessor)
    return revert_sync_batchnorm(MODELS.build(config.model))
