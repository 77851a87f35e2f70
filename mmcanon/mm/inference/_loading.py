"""A config's model, outside a runner."""

from typing import Any

from mmengine.config import Config

from ._trained import TrainedModel


def load_model(config: Config, checkpoint: str | None, device: str | None = None) -> tuple[Any, Config]:
    trained = TrainedModel(config, checkpoint, device)
    return trained.model, trained.config
