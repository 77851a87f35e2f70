"""Where an export from an MM checkpoint goes."""

import argparse
from pathlib import Path

from mmcanon.errors import InputError


def add_target_options(parser: argparse.ArgumentParser, default_name: str) -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help=f"default: {default_name} beside the checkpoint")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


def target_from(arguments: argparse.Namespace, default_name: str) -> Path:
    checkpoint = arguments.checkpoint.expanduser()
    if not checkpoint.is_file():
        raise InputError(f"{checkpoint} is {'a folder: name a checkpoint in it' if checkpoint.is_dir() else 'missing'}")
    out = (arguments.out or checkpoint.with_name(default_name)).expanduser()
    if out.is_dir() or (out.exists() and out.samefile(checkpoint)):
        raise InputError(f"{out} is {'a folder' if out.is_dir() else 'the checkpoint itself'}: choose another --out")
    if out.exists() and not arguments.overwrite:
        raise InputError(f"{out} exists: choose another --out, or add --overwrite")
    return out
