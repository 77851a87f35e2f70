"""timm's models as encoders, and the Lightning checkpoints that hold them with an entry of ours on their training."""

import hashlib
import pickle
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import SafetensorError
from torch import nn

from mmcanon.backbones import TIMM_REFUSALS, create_backbone
from mmcanon.errors import InputError, first_misfit

from ._settings import Pretraining, Training

_FACTORY_ARGUMENTS = {"source", "pretrained", "folder_option", "num_classes"}
LAST = "last.ckpt"

_ENTRY = "mmcanon"
_FORMAT_VERSION = 2
_FIRST_DINO: dict[str, Any] = {"student_temperature": 0.1, "sinkhorn": False}  # version 1 had no choice


def is_vit(name: str) -> bool:
    return timm.models.is_model_in_modules(name, ["vision_transformer", "deit"])


def timm_options(settings: Pretraining) -> dict[str, Any]:
    any_size = {"img_size": settings.size, "dynamic_img_size": True, "dynamic_img_pad": True}
    return (any_size if is_vit(settings.backbone) else {}) | settings.backbone_options


def build_backbone(settings: Pretraining, **defaults: Any) -> nn.Module:
    """With random weights. `defaults` are timm's arguments, and give way to the user's."""
    name = settings.backbone
    if not timm.is_model(name):
        raise InputError(f"timm has no model named {name!r}; try resnet18, resnet50 or vit_small_patch16_224")
    options = defaults | timm_options(settings)
    if taken := sorted(options.keys() & _FACTORY_ARGUMENTS):
        raise InputError(f"--backbone-options cannot set {taken[0]}")
    return create_backbone(name, **options)


@torch.no_grad()
def feature_count(backbone: nn.Module, size: int) -> int:
    """Found by a trial, which also shows that the backbone takes images of this size."""
    was_training = backbone.training
    try:
        return backbone.eval()(torch.zeros(1, 3, size, size)).shape[1]
    except TIMM_REFUSALS as error:
        raise InputError(f"The backbone cannot take images of {size} x {size} pixels: {error}") from error
    finally:
        backbone.train(was_training)


def weights_digest(backbone: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in backbone.state_dict().values():
        digest.update(tensor.flatten().view(torch.uint8).numpy())
    return digest.hexdigest()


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
