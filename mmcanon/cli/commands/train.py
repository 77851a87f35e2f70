"""Train the model of a config. The flags are MMPretrain's, plus --data-root."""

import argparse
import os

from mmcanon.cli.options.config import CONFIG_HELP, add_config_options, add_launch_options, config_from
from mmcanon.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help=CONFIG_HELP)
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
    from mmcanon.mm.engine import build_runner, require_accelerator_for_amp

    if arguments.launcher != "none":  # or Lightning, later in this process, would wait for other processes
        os.environ.setdefault("LOCAL_RANK", str(arguments.local_rank))
    config = config_from(arguments)
    config.launcher = arguments.launcher
    config.work_dir = arguments.work_dir or config.get("work_dir")
    if arguments.no_validate:
        config.val_cfg = config.val_dataloader = config.val_evaluator = None
    if arguments.resume:
        config.resume, config.load_from = True, None if arguments.resume == "auto" else arguments.resume
    if arguments.amp:
        require_accelerator_for_amp()
        config.optim_wrapper.type = "AmpOptimWrapper"
        config.optim_wrapper.setdefault("loss_scale", "dynamic")
    if arguments.auto_scale_lr:
        if "auto_scale_lr" not in config:
            raise InputError("--auto-scale-lr needs auto_scale_lr = dict(base_batch_size=...) in the config")
        config.auto_scale_lr.enable = True
    build_runner(config, not arguments.no_pin_memory, not arguments.no_persistent_workers).train()
