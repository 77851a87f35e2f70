"""Pretraining on a folder of images, with the paper's settings or a preset, from random or published weights."""

import dataclasses
import warnings
from pathlib import Path
from typing import Any

import timm
import torch
from pytorch_lightning import Trainer
from torch import Tensor

from mmcanon.backbones import BackboneSource, create_backbone
from mmcanon.errors import InputError, first_misfit
from mmcanon.memory import allows_channels_last
from mmcanon.ssl._backbones import checkpoint_file, read_pretrained, timm_options, weights_digest
from mmcanon.ssl._settings import Pretraining, layered

from ._loading import pretraining_images
from ._methods import DINO, SimCLR
from ._run import Run

METHODS: dict[str, type[SimCLR | DINO]] = {"simclr": SimCLR, "dino": DINO}
_NARROW_RESNET = {
    "backbone": "resnet18",
    "backbone_options": {"layers": (1, 1, 1, 1), "channels": (32, 64, 128, 256), "zero_init_last": False},
}
_SMALL: dict[str, dict[str, Any]] = {
    "simclr": {
        "epochs": 20,
        "batch_size": 64,
        "lr": 6.0,
        "temperature": 0.2,
        "hidden_dim": 256,
        "view_options": {"min_scale": 0.3, "cj_strength": 0.3},
    },
    "dino": {
        "epochs": 30,
        "batch_size": 128,
        "lr": 0.005,
        "sinkhorn": True,
        "temperature": 0.005,
        "teacher_momentum": 0.7,
        "mobius_padding_mode": "edge",
        "hidden_dim": 512,
        "output_dim": 1024,
        "head_batch_norm": True,
        "view_options": {
            "n_local_views": 0,
            "global_crop_scale": (0.2, 1.0),
            "gaussian_blur": (0, 0, 0),
            "solarization_prob": 0,
        },
    },
}
_FROM_RANDOM_WEIGHTS = {"size": 48}
# A pretrained network needs larger views, and has far less to learn.
_FROM_GIVEN_WEIGHTS = {"size": 96, "epochs": 2, "batch_size": 64}
_SET_BY_THE_RUN = ("img_size", "num_classes", "pretrained_cfg_overlay")


def initial_model(settings: Pretraining) -> SimCLR | DINO:
    """The model that a run with these settings starts from."""
    model = _random_model(settings)
    if settings.init is not None:
        weights = _starting_weights(settings.init, settings)
        for backbone in model.backbones:
            try:
                backbone.load_state_dict(weights)
            except RuntimeError as error:
                misfit = f"--init {settings.init} does not fit with these --backbone-options"
                raise InputError(f"{misfit}: {first_misfit(error)}") from error
        digest = weights_digest(model.backbone)
        if settings.init_digest not in (None, digest):
            raise InputError(f"{settings.init} no longer holds the weights that this run started from")
        model.settings = dataclasses.replace(settings, init_digest=digest)
    return model


def pretrain(method: str, data: Path, run: Run, **given: Any) -> Trainer:
    """`given` are fields of `Pretraining`. The preset's values, or else the paper's, stand in for the rest."""
    if "init" in given:
        given["init"] = _absolute_source(given["init"])
    with run.locked():
        # A checkpoint has all that a run needs, so the weights that it started from may be gone by now.
        is_new = not run.checkpoint.exists()
        defaults = _defaults(method, given) if is_new else {}
        settings = Pretraining(**run.settings("pretrain", defaults, {"method": method, **given}))
        paths = pretraining_images(data, run.split_version("pretrain"))
        model = initial_model(settings) if is_new else _random_model(settings)
        if allows_channels_last(model):
            model.to(memory_format=torch.channels_last)  # in which convolutions are faster
        return run.fit(model, paths)


def _defaults(method: str, given: dict[str, Any]) -> dict[str, Any]:
    architecture = _architecture_of(given["init"]) if "init" in given else {}
    if architecture and "backbone" in given:
        raise InputError(f"--init names the model, which is {architecture['backbone']}: leave out --backbone")
    has_backbone = bool(architecture) or "backbone" in given
    preset = _small_preset(method, has_backbone, has_weights=bool(architecture)) if "preset" in given else {}
    return layered(METHODS[method].DEFAULTS, preset, architecture)


def _random_model(settings: Pretraining) -> SimCLR | DINO:
    torch.manual_seed(settings.seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*weight_norm", FutureWarning)  # in Lightly's DINO head
        return METHODS[settings.method](settings)


def _small_preset(method: str, has_backbone: bool, has_weights: bool) -> dict[str, Any]:
    """Sized for two CPU cores. `has_backbone` says that a model was named, and `has_weights` that it is trained."""
    schedule = _FROM_GIVEN_WEIGHTS if has_weights else _FROM_RANDOM_WEIGHTS
    return layered(_SMALL[method], schedule, {} if has_backbone else _NARROW_RESNET)


def _absolute_source(source: str) -> str:
    """It finds the same weights from any working directory."""
    name = source.removeprefix("hf://").removeprefix("timm/")
    is_published = ":" not in name and timm.is_model(name) and not _is_run(source)
    return name if is_published else str(Path(source).expanduser().resolve())


def _architecture_of(source: str) -> dict[str, Any]:
    """The settings `backbone` and `backbone_options` that fit these weights."""
    if _is_run(source):
        earlier = read_pretrained(source)[1]
        # With its first `img_size`, a ViT keeps its table of positions, which timm interpolates for other sizes.
        return {"backbone": earlier.backbone, "backbone_options": timm_options(earlier)}
    found = _published(source)
    options = {key: value for key, value in found.options.items() if key not in _SET_BY_THE_RUN}
    return {"backbone": found.name, "backbone_options": options}


def _starting_weights(source: str, settings: Pretraining) -> dict[str, Tensor]:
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
