"""Reading a checkpoint, and making sure that it belongs to the model."""

import pickle
import struct
from collections.abc import Mapping
from logging import WARNING
from typing import Any, NamedTuple

from mmengine.logging import print_log
from mmengine.model import BaseTTAModel
from mmengine.runner.checkpoint import CheckpointLoader
from safetensors import SafetensorError
from torch import nn
from torch.nn.modules.utils import consume_prefix_in_state_dict_if_present

from mmcanon.errors import InputError, first_misfit
from mmcanon.mm.compat import extend_checkpoint_loading

_MOST_UNFILLED = 0.25


class Pretrained(NamedTuple):
    filename: str
    weights: dict[str, Any]
    others: int  # how many of the file's keys lie outside the prefix


def read_checkpoint(filename: str) -> dict[str, Any]:
    extend_checkpoint_loading()
    try:
        checkpoint = CheckpointLoader.load_checkpoint(filename, map_location="cpu", logger="silent")
    except pickle.UnpicklingError as error:
        raise InputError(f"{filename} is not a checkpoint, or holds objects that are not safe to load") from error
    except (EOFError, IndexError, KeyError, RuntimeError, SafetensorError, UnicodeError, struct.error) as error:
        raise InputError(f"{filename} is not a checkpoint, or is damaged") from error
    if not isinstance(checkpoint, dict):
        raise InputError(f"{filename} holds a {type(checkpoint).__name__}, not a checkpoint")
    return checkpoint


def load_weights(model: nn.Module, checkpoint: dict[str, Any], filename: str) -> list[str]:
    """Refuse a checkpoint that would leave weights random, which MMEngine only mentions in its log.

    A stock checkpoint may lack a whole canonicalizer. The names of those weights are returned.
    """
    if isinstance(model, BaseTTAModel):
        model = model.module
    state = checkpoint.get("state_dict", checkpoint)
    consume_prefix_in_state_dict_if_present(state, "module.")
    try:
        missing = set(model.load_state_dict(state, strict=False).missing_keys)
    except RuntimeError as error:
        raise InputError(f"{filename} does not fit this config's model: {first_misfit(error)}") from error
    untrained = [name for name, _ in model.named_parameters() if name in missing]
    is_stock = not any(name.startswith("canonicalizer.") for name in state)
    if is_stock and getattr(getattr(model, "canonicalizer", None), "pretrained", None):
        untrained = [name for name in untrained if not name.startswith("canonicalizer.")]
    if untrained and is_stock and all(name.startswith("canonicalizer.") for name in untrained):
        print_log(f"{filename} has no canonicalizer: poses are random until one is trained", "current", WARNING)
    elif untrained:
        raise InputError(f"{filename} does not fit this config's model: it has no {untrained[0]}")
    return untrained


def pretrained_weights(backbone: nn.Module) -> Pretrained | None:
    """The file that the backbone's `Pretrained` init_cfg names, and its weights under that prefix, less the prefix."""
    source = getattr(backbone, "init_cfg", None)
    if not isinstance(source, dict) or source.get("type") != "Pretrained":
        return None
    checkpoint, prefix = read_checkpoint(source["checkpoint"]), source.get("prefix")
    stored, start = checkpoint.get("state_dict", checkpoint), f"{prefix.rstrip('.')}." if prefix else ""
    weights = {key.removeprefix(start): stored[key] for key in stored if key.startswith(start)}
    return Pretrained(source["checkpoint"], weights, len(stored) - len(weights))


def require_some_match(model: nn.Module, weights: Mapping[str, Any], filename: str) -> None:
    """Refuse weights to start from if the model would take none of them, or if they are of another architecture."""
    names = {name for name, _ in model.named_parameters()}
    weights = {key.removeprefix("module."): value for key, value in weights.items()}
    if names.isdisjoint(weights):
        raise InputError(
            f"{filename} has no weights for this {type(model).__name__}, whose names are like {min(names)}. "
            "A whole classifier goes in load_from, or in the backbone's init_cfg with prefix='backbone'; "
            "a backbone alone goes in its init_cfg with prefix=None"
        )
    # A new head or canonicalizer is expected, and so are a few changed layers, such as the first for other channels.
    start = "backbone." if any(key.startswith("backbone.") for key in weights) else ""
    own = {name: value.shape for name, value in model.named_parameters() if name.startswith(start)}
    unfilled = [name for name, shape in own.items() if getattr(weights.get(name), "shape", None) != shape]
    if (start or not hasattr(model, "backbone")) and len(unfilled) > _MOST_UNFILLED * len(own):
        raise InputError(
            f"{filename} does not fit this config's backbone: {len(unfilled)} of its {len(own)} weights are missing "
            f"there or have another shape, such as {unfilled[0]}"
        )
