"""Pretraining on a folder of images."""

import warnings
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer

from mmcanon.ssl._settings import Pretraining

from ._dino import DINO
from ._folders import pretraining_images
from ._run import Run
from ._simclr import SimCLR

METHODS: dict[str, type[SimCLR | DINO]] = {"simclr": SimCLR, "dino": DINO}


def initial_model(settings: Pretraining) -> SimCLR | DINO:
    """The model that a run with these settings starts from."""
    torch.manual_seed(settings.seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*weight_norm", FutureWarning)  # in Lightly's DINO head
        return METHODS[settings.method](settings)


def pretrain(method: str, data: Path, run: Run, **given: Any) -> Trainer:
    """`given` are fields of `Pretraining`, and the paper's values stand in for the rest."""
    with run.locked():
        settings = Pretraining(**run.settings("pretrain", METHODS[method].DEFAULTS, {"method": method, **given}))
        paths = pretraining_images(data)
        return run.fit(initial_model(settings), paths)
