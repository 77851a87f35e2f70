"""Write what was trained in a form that other tools load."""

import argparse

from . import _export_backbone, _export_canonicalizer, _export_model, _export_poses

_EXPORTS = {
    "backbone": _export_backbone,
    "canonicalizer": _export_canonicalizer,
    "model": _export_model,
    "poses": _export_poses,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="WHAT")
    for name, module in _EXPORTS.items():
        module.add_arguments(kinds.add_parser(name, help=module.__doc__, description=module.__doc__))


def run(arguments: argparse.Namespace) -> None:
    _EXPORTS[arguments.kind].run(arguments)
