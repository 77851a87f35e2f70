"""Write what was trained in a form that other tools load."""

import argparse

from mmcanon.cli.export import backbone, canonicalizer, model, poses

_EXPORTS = {
    "backbone": backbone,
    "canonicalizer": canonicalizer,
    "model": model,
    "poses": poses,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="WHAT")
    for name, module in _EXPORTS.items():
        module.add_arguments(kinds.add_parser(name, help=module.__doc__, description=module.__doc__))


def run(arguments: argparse.Namespace) -> None:
    _EXPORTS[arguments.kind].run(arguments)
