"""MMEngine 0.10.7 on torch 2.6 or later cannot read its own checkpoints, nor safetensors files.

It also trusts downloads, and runs code from a checkpoint that it resumes.
"""

import functools
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import urlparse

import numpy as np
import torch
from mmengine.config import ConfigDict
from mmengine.logging import HistoryBuffer
from mmengine.runner import checkpoint
from mmengine.runner.checkpoint import CheckpointLoader

from mmcanon.backbones import hub_file
from mmcanon.errors import InputError, WeightsUnavailableError

_STATISTICS = ("current", "max", "mean", "min")


@functools.cache
def extend_checkpoint_loading() -> None:
    """Let safe loading read MMEngine's log history, and add the sources `hf://` and `*.safetensors`."""
    arrays = [np.empty(0).__reduce__()[0], np.float64().__reduce__()[0]]
    allowed: list[Any] = [
        HistoryBuffer,
        # Checkpoints written by torch.save's default protocol spell the built-in the Python 2 way.
        *((_history_statistic, f"{module}.getattr") for module in ("builtins", "__builtin__")),
        *((build, f"numpy.{core}.multiarray.{build.__name__}") for build in arrays for core in ("core", "_core")),  # type: ignore[union-attr]
        np.ndarray,
        np.dtype,
        *(type(np.dtype(code)) for code in "?bBhHiIlLqQefd"),
    ]
    torch.serialization.add_safe_globals(allowed)
    CheckpointLoader.register_scheme("hf://", _load_from_hub, force=True)
    CheckpointLoader.register_scheme(r"(?!\w+://).+\.safetensors$", _load_safetensors, force=True)
    checkpoint.load_url = _load_from_url  # behind http://, and behind the names of model zoos such as torchvision://


def _history_statistic(owner: object, name: str) -> Callable[..., Any]:
    """Stands in for `getattr`, which would let a checkpoint reach any code."""
    if owner is not HistoryBuffer or name not in _STATISTICS:
        raise InputError(f"This checkpoint refers to code ({name!r}), so it is not loaded")
    return getattr(HistoryBuffer, name)


def _load_from_url(url: str, model_dir: str | None = None, **options: Any) -> dict[str, Any]:
    name = Path(urlparse(url).path).name
    if is_safetensors := name.endswith(".safetensors"):  # most of these are called model.safetensors
        name = f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.safetensors"
    file = Path(model_dir or Path(torch.hub.get_dir(), "checkpoints"), name)
    was_cached = file.exists()
    try:
        if not is_safetensors:
            return torch.hub.load_state_dict_from_url(url, model_dir, weights_only=True, **options)
        if not was_cached:
            file.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(file), progress=options.get("progress", False))
        return _load_safetensors(str(file))
    except Exception as error:  # HTTP and the two formats share no other base
        if was_cached:
            raise
        file.unlink(missing_ok=True)  # torch keeps a download that was cut short, and would never fetch it again
        if isinstance(error, InputError | pickle.UnpicklingError):
            raise
        cause = error if isinstance(error, OSError) else "it was cut short, or is no checkpoint"
        raise WeightsUnavailableError(f"Cannot fetch {url} ({cause}). Try again, or give a copy's path") from error


def _load_from_hub(filename: str, map_location: Any = None) -> dict[str, torch.Tensor]:
    file = hub_file(filename.removeprefix("hf://"), f"the path of its model.safetensors, in place of {filename}")
    return _load_safetensors(str(file))


def _load_safetensors(filename: str, map_location: Any = None) -> dict[str, torch.Tensor]:
    from safetensors.torch import load_file

    return load_file(Path(filename).expanduser())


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
