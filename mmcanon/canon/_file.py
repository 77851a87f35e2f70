"""A canonicalizer on its own: the scorer's weights in a safetensors file, and all settings as JSON in its header."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from mmcanon.errors import InputError, first_misfit
from mmcanon.files import atomic_path

from .scorers import SHIPPED, Scorer

_FORMAT_VERSION = 3  # earlier versions lack some options and arguments, whose defaults keep their meaning
_HEADER_KEY = "mmcanon.canonicalizer"
_READY_MADE = {"everyday": Path(__file__).with_name("ready_made") / "everyday.safetensors"}


def canonicalizer_file(source: str | Path) -> Path:
    """The file behind a ready-made name such as `'everyday'`, a folder that `mmcanon align` wrote, or a path.

    A name always means the ready-made one. For a folder of that name, write `'./everyday'` or pass a `Path`.
    """
    if isinstance(source, str) and source in _READY_MADE:
        return _READY_MADE[source]
    path = Path(source).expanduser()
    path = path / "canonicalizer.safetensors" if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"There is no canonicalizer file {path}. The ready-made one is called 'everyday'")
    return path


def write_canonicalizer(path: Path, scorer: Scorer, options: dict[str, Any]) -> None:
    name = type(scorer).__name__
    try:
        arguments = json.loads(json.dumps(scorer.arguments())) if SHIPPED.get(name) is type(scorer) else None
    except TypeError:  # it was handed a network
        arguments = None
    header = {"version": _FORMAT_VERSION, "scorer": name, "arguments": arguments, "options": options}
    weights = {key: value.detach().cpu().clone().contiguous() for key, value in scorer._stored_weights().items()}
    with atomic_path(path) as partial:
        partial.write_bytes(save(weights, {_HEADER_KEY: json.dumps(header)}))  # save_file would ignore the umask


def read_canonicalizer(path: Path, scorer: Scorer | None, backbone: str | Path | None) -> tuple[Scorer, dict[str, Any]]:
    """The scorer with its weights, and the canonicalizer's other arguments."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[_HEADER_KEY])
            weights = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a saved canonicalizer, or is damaged") from error
    if header.get("version") not in range(1, _FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format {header.get('version')}, but this mmcanon reads formats up to {_FORMAT_VERSION}: "
            "upgrade mmcanon"
        )
    if scorer is None:
        kind = SHIPPED.get(header["scorer"])
        if kind is None or header["arguments"] is None:
            raise InputError(
                f"{path} holds only the weights of its {header['scorer']}: build one, and pass it as scorer"
            )
        if backbone is not None and kind.fitted_on == "prior":
            raise InputError(f"{path} holds all the weights of its {header['scorer']}, and takes no backbone")
        if kind.fitted_on == "teacher":
            backbone = None  # it was the teacher's: a student's file holds all its weights
        scorer = kind(**header["arguments"] | ({} if backbone is None else {"backbone": backbone}))
    try:
        scorer._load_stored_weights(weights)
    except RuntimeError as error:
        raise InputError(f"{path} does not fit this scorer: {first_misfit(error)}") from error
    return scorer, header["options"]
