"""Reading a checkpoint, and making sure that it belongs to the model."""

import pickle
import re
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.model import BaseTTAModel
from mmengine.runner.checkpoint import CheckpointLoader
from safetensors import SafetensorError
from torch import nn
from torch.nn.modules.utils import consume_prefix_in_state_dict_if_present

from mmcanon.errors import InputError, first_misfit
from mmcanon.mm.compat import extend_checkpoint_loading

_MOST_UNFILLED = 0.25
# Older checkpoints store these, though they are not learnt.
_DERIVED = re.compile(r"^data_preprocessor\.|(attn_mask|num_batches_tracked|relative_(position_index|coords_table))$")


class Pretrained(NamedTuple):
    filename: str
    weights: dict[str, Any]
    others: int  # how many of the file's keys lie outside the prefix


def read_checkpoint(filename: str) -> dict[str, Any]:
    if Path(filename).is_dir():
        raise InputError(f"{filename} is a folder: name one of the checkpoints in it")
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


def load_weights(model: nn.Module, checkpoint: dict[str, Any], filename: str) -> None:
    """Refuse a checkpoint that would leave weights random or unused, which MMEngine only mentions in its log.

    A stock checkpoint may stand behind a canonicalizer that has brought its own weights.
    """
    if isinstance(model, BaseTTAModel):
        model = model.module
    state = checkpoint.get("state_dict", checkpoint)
    consume_prefix_in_state_dict_if_present(state, "module.")
    refusal = f"{filename} does not fit this config's model"
    try:
        missing, surplus = model.load_state_dict(state, strict=False)
    except RuntimeError as error:
        raise InputError(f"{refusal}: {first_misfit(error)}") from error
    learnt = {name for name, _ in model.named_parameters()}
    missing = [name for name in missing if name in learnt or name.endswith(("running_mean", "running_var"))]
    surplus = [name for name in surplus if not _DERIVED.search(name)]
    if not any(name.startswith("canonicalizer.") for name in state) and hasattr(model, "canonicalizer"):
        if not getattr(model.canonicalizer, "pretrained", None):
            raise InputError(f"{filename} has no canonicalizer, but this config has one: train it, or leave it out")
        missing = [name for name in missing if not name.startswith("canonicalizer.")]
    if missing:
        raise InputError(f"{refusal}: it has no {missing[0]}")
    if surplus:
        raise InputError(f"{refusal}, which has no place for {len(surplus)} of its weights, such as {surplus[0]}")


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
