"""MMEngine 0.10.7 saves objects that safe loading (torch 2.6 or later) refuses, and runs code from a checkpoint."""

from pathlib import PurePath
from typing import Any

import numpy as np
from mmengine.config import ConfigDict


def make_plain(checkpoint: dict[str, Any]) -> None:
    """Drop the log history and turn numpy values into Python's, so that any program can load it safely."""
    hub = checkpoint.get("message_hub")
    if hub is not None:
        kept = {key: resumed for key, resumed in hub["resumed_keys"].items() if key in hub["runtime_info"]}
        checkpoint["message_hub"] = {**hub, "log_scalars": {}, "resumed_keys": kept}
    for key in ("meta", "message_hub", "optimizer", "param_schedulers"):
        if key in checkpoint:
            checkpoint[key] = _plain(checkpoint[key])


def drop_executable_config(checkpoint: dict[str, Any]) -> None:
    """`Runner.resume` would execute this entry, only to look for a setting of MMCV 1."""
    checkpoint.get("meta", {}).pop("config", None)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, dict):
        # Other dictionaries keep their kind: a scheduler's milestones are a Counter.
        kind = dict if isinstance(value, ConfigDict) else type(value)
        return kind({_plain(key): _plain(item) for key, item in value.items()})
    if type(value) in (list, tuple):
        return type(value)(_plain(item) for item in value)
    return value
