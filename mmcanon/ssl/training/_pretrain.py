"""Pretraining on a folder of images."""

import dataclasses
import warnings
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer

from mmcanon.errors import InputError, first_misfit
from mmcanon.memory import allows_channels_last
from mmcanon.ssl._backbones import weights_digest
from mmcanon.ssl._settings import Pretraining, layered
from mmcanon.ssl._starting_weights import architecture_of, lasting_name, starting_weights

from ._dino import DINO
from ._folders import pretraining_images
from ._presets import small_preset
from ._run import Run
from ._simclr import SimCLR

METHODS: dict[str, type[SimCLR | DINO]] = {"simclr": SimCLR, "dino": DINO}


def initial_model(settings: Pretraining) -> SimCLR | DINO:
    """The model that a run with these settings starts from."""
    model = _random_model(settings)
    if settings.init is not None:
        weights = starting_weights(settings.init, settings)
        for backbone in model.backbones:
            try:
                backbone.load_state_dict(weights)
            except RuntimeError as error:
                fault = first_misfit(error)
                raise InputError(
                    f"--init {settings.init} does not fit with these --backbone-options: {fault}"
                ) from error
        digest = weights_digest(model.backbone)
        if settings.init_digest not in (None, digest):
            raise InputError(f"{settings.init} no longer holds the weights that this run started from")
        model.settings = dataclasses.replace(settings, init_digest=digest)
    return model


def pretrain(method: str, data: Path, run: Run, **given: Any) -> Trainer:
    """`given` are fields of `Pretraining`. The preset's values, or else the paper's, stand in for the rest."""
    if "init" in given:
        given["init"] = lasting_name(given["init"])
    with run.locked():
        # A checkpoint has all that a run needs, so the weights that it started from may be gone by now.
        is_new = not run.checkpoint.exists()
        defaults = _defaults(method, given) if is_new else {}
        settings = Pretraining(**run.settings("pretrain", defaults, {"method": method, **given}))
        paths = pretraining_images(data)
        model = initial_model(settings) if is_new else _random_model(settings)
        if allows_channels_last(model):
            model.to(memory_format=torch.channels_last)  # in which convolutions are faster
        return run.fit(model, paths)


def _defaults(method: str, given: dict[str, Any]) -> dict[str, Any]:
    architecture = architecture_of(given["init"]) if "init" in given else {}
    if architecture and "backbone" in given:
        raise InputError(f"--init names the model, which is {architecture['backbone']}: leave out --backbone")
    has_backbone = bool(architecture) or "backbone" in given
    preset = small_preset(method, has_backbone, has_weights=bool(architecture)) if "preset" in given else {}
    return layered(METHODS[method].DEFAULTS, preset, architecture)


def _random_model(settings: Pretraining) -> SimCLR | DINO:
    torch.manual_seed(settings.seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*weight_norm", FutureWarning)  # in Lightly's DINO head
        return METHODS[settings.method](settings)
