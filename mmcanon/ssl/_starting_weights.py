"""The weights that `--init` names: a published model, a model's folder or an earlier run."""

from pathlib import Path
from typing import Any

import timm
from torch import Tensor

from mmcanon.backbones import BackboneSource, create_backbone
from mmcanon.errors import InputError

from ._backbones import timm_options
from ._checkpoints import checkpoint_file, read_pretrained
from ._settings import Pretraining

_SET_BY_THE_RUN = ("img_size", "num_classes", "pretrained_cfg_overlay")


def lasting_name(source: str) -> str:
    """It finds the same weights from any working directory."""
    name = source.removeprefix("hf://").removeprefix("timm/")
    is_published = ":" not in name and timm.is_model(name) and not _is_run(source)
    return name if is_published else str(Path(source).expanduser().resolve())


def architecture_of(source: str) -> dict[str, Any]:
    """The settings `backbone` and `backbone_options` that fit these weights."""
    if _is_run(source):
        earlier = read_pretrained(source)[1]
        # With its first `img_size`, a ViT keeps its table of positions, which timm interpolates for other sizes.
        return {"backbone": earlier.backbone, "backbone_options": timm_options(earlier)}
    found = _published(source)
    options = {key: value for key, value in found.options.items() if key not in _SET_BY_THE_RUN}
    return {"backbone": found.name, "backbone_options": options}


def starting_weights(source: str, settings: Pretraining) -> dict[str, Tensor]:
    if _is_run(source):
        return read_pretrained(source)[0].state_dict()
    options = timm_options(settings)
    size = options.pop("img_size", settings.size)
    location = _published(source).location
    return create_backbone(location, pretrained=True, img_size=size, folder_option="--init DIR", **options).state_dict()


def _is_run(source: str) -> bool:
    return checkpoint_file(source).is_file()


def _published(source: str) -> BackboneSource:
    if not Path(source).is_dir() and not timm.is_model(source):
        raise InputError(f"--init {source} is not a timm model, a model's folder or a run of mmcanon pretrain")
    return BackboneSource.find(source)
