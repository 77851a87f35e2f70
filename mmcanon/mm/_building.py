"""A config's model, outside a runner."""

from typing import Any

from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS

from mmcanon.mm._classes import count_classes


def build_model(config: Config) -> Any:
    """For one process, in the current scope, and without weights. The config is completed in place."""
    count_classes(config)
    if config.get("data_preprocessor") is not None:  # as the runner does
        config.model.setdefault("data_preprocessor", config.data_preprocessor)
    return revert_sync_batchnorm(MODELS.build(config.model))
