"""MMEngine 0.10.7 on torch 2.6 or later cannot read its own checkpoints or safetensors files, and trusts downloads."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner import checkpoint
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
    CheckpointLoader.register_scheme(r"(?!\w+://).+\.safetensors$", _load_safetensors, force=True)
    checkpoint.load_url = _load_from_url  # behind http://, and behind the names of model zoos such as torchvision://


def _history_statistic(owner: object, name: str) -> Callable[..., Any]:
    """Stands in for `getattr`, which would let a checkpoint reach any code."""
    if owner is not HistoryBuffer or name not in _STATISTICS:
        raise InputError(f"This checkpoint refers to code ({name!r}), so it is not loaded")
    return getattr(HistoryBuffer, name)


def _load_from_url(url: str, model_dir: str | None = None, **options: Any) -> dict[str, Any]:
    if not urlparse(url).path.endswith(".safetensors"):
        return torch.hub.load_state_dict_from_url(url, model_dir, weights_only=True, **options)
    # Named after the whole address, since most of these files are called model.safetensors.
    name = f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.safetensors"
    file = Path(model_dir or Path(torch.hub.get_dir(), "checkpoints"), name)
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(file), progress=options.get("progress", False))
    return _load_safetensors(str(file))


def _load_from_hub(filename: str, map_location: Any = None) -> dict[str, torch.Tensor]:
    from huggingface_hub import hf_hub_download

    return _load_safetensors(hf_hub_download(filename.removeprefix("hf://"), "model.safetensors"))


def _load_safetensors(filename: str, map_location: Any = None) -> dict[str, torch.Tensor]:
    from safetensors.torch import load_file

    return load_file(Path(filename).expanduser())
