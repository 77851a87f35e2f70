"""Lightning's checkpoints, with one entry of ours that says what was trained and how."""

import pickle
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import nn

from mmcanon.errors import InputError, first_misfit

from ._backbones import build_backbone
from ._settings import Pretraining, Training

LAST = "last.ckpt"

_ENTRY = "mmcanon"
_FORMAT_VERSION = 2
_FIRST_DINO: dict[str, Any] = {"student_temperature": 0.1, "sinkhorn": False}  # version 1 had no choice


def add_metadata(checkpoint: dict[str, Any], command: str, settings: Training) -> None:
    checkpoint[_ENTRY] = {"version": _FORMAT_VERSION, "command": command, "settings": settings.as_dict()}


def stored_settings(checkpoint: dict[str, Any]) -> dict[str, Any]:
    return checkpoint[_ENTRY]["settings"]


def checkpoint_file(path: str | Path) -> Path:
    """A work folder stands for its checkpoint."""
    path = Path(path).expanduser()
    return path / LAST if path.is_dir() else path


def read_checkpoint(path: str | Path, command: str) -> dict[str, Any]:
    """What `mmcanon <command>` wrote."""
    path = checkpoint_file(path)
    if not path.is_file():
        raise InputError(f"{path} is missing")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (pickle.UnpicklingError, OSError, RuntimeError, SafetensorError, ValueError) as error:
        raise InputError(f"{path} is damaged, is no checkpoint, or holds objects that are not safe to load") from error
    entry = checkpoint.get(_ENTRY) if isinstance(checkpoint, dict) else None
    if not isinstance(entry, dict) or entry.get("command") != command:
        raise InputError(f"{path} was not written by mmcanon {command}")
    if (version := entry.get("version")) not in (1, _FORMAT_VERSION):
        raise InputError(f"{path} has format version {version}, but this mmcanon reads up to {_FORMAT_VERSION}")
    if version == 1 and command == "pretrain":
        fixed = _FIRST_DINO if entry["settings"]["method"] == "dino" else {}
        entry["settings"] = Pretraining(**entry["settings"], **fixed).as_dict()
    return checkpoint


def epochs_done(path: str | Path, command: str) -> int:
    return read_checkpoint(path, command)["epoch"] + 1


def read_pretrained(path: str | Path) -> tuple[nn.Module, Pretraining]:
    checkpoint = read_checkpoint(path, "pretrain")
    settings = Pretraining(**stored_settings(checkpoint))
    backbone = build_backbone(settings)
    weights = checkpoint["state_dict"]
    own = {name.removeprefix("backbone."): weights[name] for name in weights if name.startswith("backbone.")}
    try:
        backbone.load_state_dict(own)
    except RuntimeError as error:
        raise InputError(f"{path} does not fit timm's {settings.backbone}: {first_misfit(error)}") from error
    return backbone.eval(), settings


def load_backbone(path: str | Path) -> nn.Module:
    """Load the timm model that `mmcanon pretrain` trained. For DINO, that is the teacher.

    Args:
        path: The checkpoint or its work folder.

    Returns:
        The model, on the CPU and in evaluation mode. It takes (n, 3, h, w) RGB images normalised by ImageNet's mean and
        deviation, and returns (n, features).
    """
    return read_pretrained(path)[0]
