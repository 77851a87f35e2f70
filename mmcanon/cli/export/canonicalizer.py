"""Write a checkpoint's canonicalizer on its own, for another classifier or for mmcanon align."""

import argparse
from pathlib import Path

from mmcanon.cli.options.config import CONFIG_HELP, add_config_options, config_from
from mmcanon.errors import InputError

from ._target import add_target_options, target_from

_DEFAULT_NAME = "canonicalizer.safetensors"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help=CONFIG_HELP)
    parser.add_argument("checkpoint", type=Path)
    add_target_options(parser, _DEFAULT_NAME)
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> None:
    out = target_from(arguments, _DEFAULT_NAME)

    from mmcanon.mm.export import exportable_classifier

    model = exportable_classifier(config_from(arguments), str(arguments.checkpoint.expanduser())).model
    if not hasattr(model, "canonicalizer"):
        raise InputError(f"The model of {arguments.config} has no canonicalizer")
    model.canonicalizer.save(out)
    print(f"Wrote {out}")
