"""A canonicalizer on its own: the scorer's weights in a safetensors file, and all settings as JSON in its header."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from mmcanon.errors import InputError
from mmcanon.files import atomic_path

from . import scorers
from .scorers import Scorer

_FORMAT_VERSION = 1
_HEADER_KEY = "mmcanon.canonicalizer"


def write_canonicalizer(path: Path, scorer: Scorer, options: dict[str, Any]) -> None:
    name = type(scorer).__name__
    try:
        arguments = json.loads(json.dumps(scorer.arguments())) if _shipped(name) is type(scorer) else None
    except TypeError:  # it was handed a network
        arguments = None
    header = {"version": _FORMAT_VERSION, "scorer": name, "arguments": arguments, "options": options}
    weights = {key: value.detach().cpu().clone().contiguous() for key, value in scorer.state_dict().items()}
    with atomic_path(path) as partial:
        partial.write_bytes(save(weights, {_HEADER_KEY: json.dumps(header)}))  # save_file would ignore the umask


def read_canonicalizer(path: Path, scorer: Scorer | None) -> tuple[Scorer, dict[str, Any]]:
    """The scorer with its weights, and the canonicalizer's other arguments."""
    if not path.is_file():
        raise InputError(f"There is no canonicalizer file {path}")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[_HEADER_KEY])
            weights = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a saved canonicalizer, or is damaged") from error
    if header.get("version") != _FORMAT_VERSION:
        raise InputError(
            f"{path} has format {header.get('version')}, but this mmcanon reads format {_FORMAT_VERSION}: "
            "upgrade mmcanon"
        )
    if scorer is None:
        kind = _shipped(header["scorer"])
        if kind is None or header["arguments"] is None:
            raise InputError(
                f"{path} holds only the weights of its {header['scorer']}: build one, and pass it as scorer"
            )
        scorer = kind(**header["arguments"])
    try:
        scorer.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f"{path} does not fit this scorer: {str(error).splitlines()[1].strip()[:200]}") from error
    return scorer, header["options"]


def _shipped(name: str) -> type[Scorer] | None:
    return getattr(scorers, name) if name in scorers.__all__ else None
