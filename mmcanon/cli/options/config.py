"""Options that every command on an MM config shares."""

from __future__ import annotations

import argparse
import os
import re
import sys
from typing import TYPE_CHECKING

from mmcanon.errors import InputError

if TYPE_CHECKING:
    from mmengine.config import Config

CONFIG_HELP = "a config file, or the name of a shipped one, such as canon/resnet18_eumoths_fast"
_DICT_IN_VALUE = re.compile(r"""=[\[( ]*(dict\(|\{['"]\w+['"]:)""")


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data-root", metavar="DIR", help="where the data is; replaces every dataset's data_root")
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help='settings to override, such as train_cfg.max_epochs=5 or key="[a,b]"',
    )


def add_launch_options(parser: argparse.ArgumentParser) -> None:
    """What training and testing share."""
    parser.add_argument("--work-dir", metavar="DIR", help="for logs and checkpoints (default: work_dirs/<config>)")
    parser.add_argument("--amp", action="store_true", help="use mixed precision, on a GPU or a CPU with bfloat16")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    parser.add_argument("--no-pin-memory", action="store_true", help="keep batches out of pinned memory")
    parser.add_argument(
        "--launcher",
        choices=["none", "pytorch", "slurm", "mpi"],
        default="none",
        help="what started the processes of a distributed run",
    )
    parser.add_argument("--local-rank", "--local_rank", type=int, default=0, help=argparse.SUPPRESS)


def overrides(arguments: argparse.Namespace) -> dict[str, object]:
    """`--cfg-options` as a dictionary, read by MMEngine's own rules."""
    from mmengine.config import DictAction

    options: dict[str, object] = {}
    parser, parsed = argparse.ArgumentParser(), argparse.Namespace()
    for option in arguments.cfg_options:
        if "=" not in option:
            raise InputError(f"--cfg-options takes KEY=VALUE, not {option!r}")
        unreadable = InputError(
            f"--cfg-options cannot read {option!r}: give a number, a word or a [list], and set the keys of a "
            "dict one by one, as in model.head.num_classes=5"
        )
        if _DICT_IN_VALUE.search(option):  # MMEngine would take it for text
            raise unreadable
        try:
            DictAction([], "options")(parser, parsed, [option])
        except (AssertionError, RecursionError) as error:  # its answers to brackets that it cannot pair
            raise unreadable from error
        options |= parsed.options
    return options


def config_from(arguments: argparse.Namespace) -> Config:
    """The config that `arguments.config` names, with `--cfg-options` and `--data-root` applied.

    If there is an `arguments.checkpoint`, the `--size` and `--backbone` that it was trained with apply too.
    """
    from mmcanon.mm.config import TrainFlags, load_config
    from mmcanon.mm.inference import read_checkpoint

    source = arguments.config, arguments.data_root, overrides(arguments)
    config = load_config(*source)
    if not getattr(arguments, "checkpoint", None):
        return config
    meta = read_checkpoint(os.path.expanduser(arguments.checkpoint)).get("meta") or {}  # noqa: PTH111, it may be a URL
    flags = TrainFlags.stored_in(meta).of_the_model()
    if flags in (TrainFlags(), TrainFlags.stored_in(config).of_the_model()):
        return config
    print(f"Using {flags}, as in training.", file=sys.stderr)
    return load_config(*source, flags)
