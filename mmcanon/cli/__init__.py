"""The `mmcanon` command. Each sub-command is one module here, and imports its frameworks only when it runs."""

import argparse
import importlib
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from mmcanon import __version__

from ._mistakes import is_mistake, one_line

__all__ = ["main"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a sub-command and return the exit status: 2 after a mistake in the input, which is named in one line."""
    arguments = _parser().parse_args(argv)
    # Advice from the MM stack that a user should not follow: to compile MMCV, and to give up pkg_resources.
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")
    warnings.filterwarnings("ignore", "Fail to import ``MultiScaleDeformableAttention``")
    try:
        arguments.run(arguments)
    except KeyboardInterrupt:
        print(f"mmcanon {arguments.command}: interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        if not is_mistake(error):
            raise
        print(f"mmcanon {arguments.command}: error: {one_line(error)}", file=sys.stderr)
        return 2
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="mmcanon", description="Make vision models robust to how a picture was taken.")
    parser.add_argument("--version", action="version", version=f"mmcanon {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules([*__path__]):
        if found.name.startswith("_command_"):
            module = importlib.import_module(f"{__name__}.{found.name}")
            name = found.name.removeprefix("_command_").replace("_", "-")
            command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser
