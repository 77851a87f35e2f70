"""Train the model of a config, and write report.html. MMPretrain's own flags work too."""

from __future__ import annotations

import argparse
import functools
import gc
from typing import TYPE_CHECKING, Any

from mmcanon.cli.options.config import (
    CONFIG_HELP,
    add_config_options,
    add_launch_options,
    apply_launch_options,
    overrides,
)
from mmcanon.errors import InputError

if TYPE_CHECKING:
    from mmengine.config import Config

    from mmcanon.mm.config import TrainFlags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help=CONFIG_HELP)
    recipe = parser.add_argument_group("the recipe", "Each adjusts what depends on it. --cfg-options apply afterwards.")
    recipe.add_argument("--epochs", type=int, metavar="N", help="how long to train; the schedule stretches to fit")
    recipe.add_argument("--size", type=int, metavar="PIXELS", help="of training images; test images follow")
    recipe.add_argument("--batch-size", type=int, metavar="N", help="for each process; the learning rate follows")
    recipe.add_argument("--backbone", metavar="timm/NAME", help="a pretrained network, such as timm/resnet50.a1_in1k")
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="carry on from this checkpoint, or from the work folder's latest",
    )
    parser.add_argument("--no-validate", action="store_true", help="do not validate during training")
    parser.add_argument("--auto-scale-lr", action="store_true", help="scale the learning rate with the batch size")
    parser.add_argument("--no-persistent-workers", action="store_true", help="start new loader workers each epoch")
    add_config_options(parser)
    add_launch_options(parser)


def run(arguments: argparse.Namespace) -> None:
    _import_frameworks()

    from mmengine.device import get_device

    from mmcanon.memory import keep_freed_memory
    from mmcanon.mm.config import TrainFlags, stored_settings
    from mmcanon.mm.engine import ReportHook, build_runner, checkpoint_to_resume, on_device

    given = TrainFlags(
        arguments.epochs, arguments.size, arguments.batch_size, arguments.backbone, arguments.amp or None
    )
    with on_device(arguments.device, arguments.launcher):
        config = _config(arguments, given)
        if checkpoint := checkpoint_to_resume(config):
            flags = given.resuming(TrainFlags.stored_in(checkpoint.get("meta") or {}))
            config = _config(arguments, flags, stored_settings(checkpoint))
        del checkpoint  # the runner reads its own
        runner = build_runner(config, not arguments.no_pin_memory, not arguments.no_persistent_workers)
        if not any(isinstance(hook, ReportHook) for hook in runner.hooks):
            runner.register_hook(ReportHook())
        keep_freed_memory(get_device())
        runner.train()


@functools.cache
def _import_frameworks() -> None:
    """And keep the garbage collector off their objects, which MMEngine would have it walk for each dataset."""
    gc.disable()
    try:
        import mmcanon.mm.engine  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


def _config(arguments: argparse.Namespace, flags: TrainFlags, trained: dict[str, Any] | None = None) -> Config:
    from mmcanon.mm.config import load_config

    config = load_config(arguments.config, arguments.data_root, overrides(arguments), flags, trained)
    if arguments.no_validate:
        config.val_cfg = config.val_dataloader = config.val_evaluator = None
    if arguments.resume:
        config.resume, config.load_from = True, None if arguments.resume == "auto" else arguments.resume
    if arguments.auto_scale_lr:
        if "auto_scale_lr" not in config:
            raise InputError("--auto-scale-lr needs auto_scale_lr = dict(base_batch_size=...) in the config")
        config.auto_scale_lr.enable = True
    apply_launch_options(arguments, config)
    return config
