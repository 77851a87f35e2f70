"""MMEngine 0.10.7 with torch 2.6 or later cannot read its own checkpoints, nor safetensors files."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner.checkpoint import CheckpointLoader

from mmcanon.errors import InputError

_STATISTICS = ("current", "max", "mean", "min")


@functools.cache
def extend_checkpoint_loading() -> None:
    """Let safe loading read MMEngine's log history, and add `hf://<repository>` and `*.safetensors` as sources."""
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
    CheckpointLoader.register_scheme(r"[^:]+\.safetensors$", _load_safetensors, force=True)


def _history_statistic(owner: object, name: str) -> Callable[..., Any]:
    """Stands in for `getattr`, which would let a checkpoint reach any code."""
    if owner is not HistoryBuffer or name not in _STATISTICS:
        raise InputError(f"This checkpoint refers to code ({name!r}), so it is not loaded")
    return getattr(HistoryBuffer, name)


def _load_from_hub(filename: str, map_location: Any = None) -> dict[str, torch.Tensor]:
    from huggingface_hub import hf_hub_download

    return _load_safetensors(hf_hub_download(filename.removeprefix("hf://"), "model.safetensors"))


def _load_safetensors(filename: str, map_location: Any = None) -> dict[str, torch.Tensor]:
    from safetensors.torch import load_file

    return load_file(filename)
