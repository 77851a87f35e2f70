"""Options that every command on an MM config shares."""

from __future__ import annotations

import argparse
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from mmcanon.errors import InputError

if TYPE_CHECKING:
    from mmengine.config import Config

    from mmcanon.mm.inference import Run

CONFIG_HELP = "a config file, or the name of a shipped one, such as canon/resnet18_eumoths_fast"
_RUN_HELP = "a work folder or a checkpoint; or a config, followed by its checkpoint"
CONFIG_SUFFIXES = (".py", ".json", ".yaml", ".yml")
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
    parser.add_argument("--verbose", action="store_true", help="print the whole log, as MMPretrain does")
    parser.add_argument("--local-rank", "--local_rank", type=int, default=0, help=argparse.SUPPRESS)


def apply_launch_options(arguments: argparse.Namespace, config: Config) -> None:
    """Call it after the command's own changes to the config, since it refuses the overrides that those undid."""
    from mmcanon.mm.config import require_overrides_kept

    if arguments.launcher != "none":  # or Lightning, later in this process, would wait for other processes
        os.environ.setdefault("LOCAL_RANK", str(arguments.local_rank))
    config.launcher, config.brief_console = arguments.launcher, not arguments.verbose
    config.work_dir = arguments.work_dir or config.get("work_dir")
    require_overrides_kept(config, overrides(arguments), "the command")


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
        value = option.partition("=")[2].strip("'\" ")
        is_paired = value.count("(") == value.count(")") and value.count("[") == value.count("]")
        if not is_paired and (value.startswith(("(", "[")) or value.endswith((")", "]"))):  # so would this
            raise InputError(f"--cfg-options cannot read {option!r}: a bracket has no partner")
        try:
            DictAction([], "options")(parser, parsed, [option])
        except (AssertionError, RecursionError) as error:  # its answers to brackets that it cannot pair
            raise unreadable from error
        options |= parsed.options
    return options


def add_run_arguments(parser: argparse.ArgumentParser, *, images: str | None = None, required: bool = True) -> None:
    """RUN, or CONFIG CHECKPOINT. `images` is the help for images that follow, which `images_from` then gives."""
    # Not nargs="?", with which argparse refuses an option between two of these.
    parser.add_argument("config", metavar="RUN", help=_RUN_HELP).required = required
    parser.add_argument("checkpoint", metavar="[CHECKPOINT]", help="only after a config").required = False
    if images:
        parser.add_argument("images", nargs="+", metavar="IMAGES", default=[], help=images).required = False


def images_from(arguments: argparse.Namespace) -> list[Path]:
    images = arguments.images
    if arguments.checkpoint and _is_run(arguments.config):
        images = [arguments.checkpoint, *images]
    if not images and not _is_run(arguments.config):
        raise InputError(
            f"{arguments.config} is no work folder or checkpoint. If it is a config, add its checkpoint and images"
        )
    if not images:
        raise InputError("Give a work folder or a checkpoint, or a config and a checkpoint, and images")
    return list(map(Path, images))


def checkpoint_from(arguments: argparse.Namespace) -> str:
    """The file itself, also where a work folder was named."""
    from mmcanon.mm.config import find_config
    from mmcanon.mm.inference import find_checkpoint

    if _is_run(arguments.config):
        if str(arguments.checkpoint).endswith(CONFIG_SUFFIXES):
            raise InputError(f"{arguments.config} is not a config: put {arguments.checkpoint} before it")
        if arguments.checkpoint and "images" not in arguments:
            raise InputError(f"{arguments.config} is a run and not a config, so leave out {arguments.checkpoint}")
        return find_checkpoint(arguments.config)
    if not arguments.checkpoint:
        raise InputError(f"{arguments.config} is no work folder or checkpoint. If it is a config, add its checkpoint")
    find_config(arguments.config)  # or a misspelt work folder would be blamed on the images that follow it
    return find_checkpoint(arguments.checkpoint)


def run_from(arguments: argparse.Namespace, *, with_test_set: bool = False) -> Run:
    """The config and the checkpoint that `add_run_arguments` took, with `--cfg-options` and `--data-root` applied."""
    from mmcanon.mm.config import TrainFlags
    from mmcanon.mm.inference import open_run

    config, options = None if _is_run(arguments.config) else arguments.config, overrides(arguments)
    checkpoint = checkpoint_from(arguments)
    if Path(arguments.checkpoint if config else arguments.config).expanduser().is_dir():
        print(f"Using {checkpoint}", file=sys.stderr)
    run = open_run(
        checkpoint, config=config, overrides=options, data_root=arguments.data_root, with_test_set=with_test_set
    )
    if config and (flags := TrainFlags.stored_in(run.config).of_the_model()).given():
        print(f"Using {flags}, as in training.", file=sys.stderr)
    return run


def _is_run(name: str) -> bool:
    """A config is a file of its kind, or the short name of a shipped one."""
    path = Path(name).expanduser()
    if path.is_dir():
        return True
    is_short_name = not path.exists() and path.suffix not in (".pth", ".pt", ".ckpt", ".safetensors")
    return path.suffix not in CONFIG_SUFFIXES and not is_short_name
