"""The `mmcanon` command. Each sub-command is a module in `commands`, and imports frameworks only when it runs."""

import argparse
import functools
import importlib
import logging
import os
import pkgutil
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from mmcanon import __version__
from mmcanon.errors import InputWarning
from mmcanon.limits import require_options_within_limits

from . import commands
from ._mistakes import is_mistake, one_line

__all__ = ["main"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which so passes through all that keeps finished work after Ctrl-C."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a sub-command and return the exit status: 2 after a mistake in the input, which is named in one line."""
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # what Apple's GPU lacks then runs on the CPU
    arguments = _parser().parse_args(argv)
    _expand_home(arguments)
    logging.raiseExceptions = False  # on a full disk, each line of the log would print a traceback
    try:
        require_options_within_limits(vars(arguments))
        with _plain_warnings(), _sigterm_as_interrupt():
            arguments.run(arguments)
    except KeyboardInterrupt as stop:
        print(f"mmcanon {arguments.command}: interrupted", file=sys.stderr)
        return 128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT)
    except Exception as error:
        if not is_mistake(error):
            raise
        print(f"mmcanon {arguments.command}: error: {one_line(error)}", file=sys.stderr)
        return 2
    return 0


def _expand_home(arguments: argparse.Namespace) -> None:
    """A shell leaves the ~ in `--out=~/results` as it is."""
    for name, value in vars(arguments).items():
        if isinstance(value, Path):
            setattr(arguments, name, Path(os.path.expanduser(value)))  # noqa: PTH111, Path's fails on a name like ~old


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # the only one that may handle signals
        yield
        return
    command = os.getpid()

    def stop(number: int, _: object) -> NoReturn:
        if os.getpid() != command:  # a forked worker, which has nothing to save
            os._exit(128 + number)
        signal.signal(number, lambda *_: None)  # `timeout` sends a second one, which would cut the saving short
        raise _Terminated

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _plain_warnings() -> Iterator[None]:
    """Ours are printed once each, as one line."""
    show_other, show_once = warnings.showwarning, functools.cache(lambda line: print(line, file=sys.stderr))

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if category is InputWarning:
            show_once(" ".join(str(message).split()).encode(errors="backslashreplace").decode())
        else:
            show_other(message, category, *place)

    with warnings.catch_warnings():
        # Advice from the MM stack that a user should not follow: to compile MMCV, and to give up pkg_resources.
        warnings.filterwarnings("ignore", "pkg_resources is deprecated")
        warnings.filterwarnings("ignore", "Fail to import ``MultiScaleDeformableAttention``")
        warnings.filterwarnings("ignore", module="PIL")  # of odd tags, and of large images, which have our own limit
        warnings.simplefilter("always", InputWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="mmcanon", description="Make vision models robust to how a picture was taken.")
    parser.add_argument("--version", action="version", version=f"mmcanon {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(commands.__path__):
        if not found.name.startswith("_"):
            module = importlib.import_module(f"{commands.__name__}.{found.name}")
            command = subparsers.add_parser(
                found.name.replace("_", "-"), help=module.__doc__, description=module.__doc__
            )
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser
