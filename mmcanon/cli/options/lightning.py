"""The options that `pretrain` and `probe` share. One that is left out is None, and gets its default later."""

from __future__ import annotations

import argparse
import ast
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmcanon.ssl.training import Run

MOBIUS_OPTIONS = ("mobius_prob", "mobius_magnitude", "mobius_d", "mobius_padding_mode")


class Keywords(argparse.Action):
    """Gathers KEY=VALUE pairs. A value is a Python literal, or else text."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: Any, *_: Any) -> None:
        keywords = getattr(namespace, self.dest) or {}
        for pair in values:
            key, equals, text = pair.partition("=")
            if not equals:
                raise argparse.ArgumentError(self, f"expected KEY=VALUE, not {pair!r}")
            keywords[key] = _literal(text)
        setattr(namespace, self.dest, keywords)


def add_mobius_options(parser: argparse.ArgumentParser, description: str) -> None:
    group = parser.add_argument_group("Möbius views in training", description)
    group.add_argument("--mobius-prob", type=float, metavar="P", help="the share that is distorted; 0 turns MPD off")
    group.add_argument("--mobius-magnitude", nargs="+", type=float, metavar="C", help="|c|, or its range")
    group.add_argument("--mobius-d", type=float, metavar="D", help="below 1, the picture also shrinks")
    group.add_argument("--mobius-padding-mode", choices=["constant", "edge", "reflect"], help="edge is MPD-IB")


def add_run_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running")
    group.add_argument("--resume", action="store_true", help="carry on from the folder's checkpoint, if it has one")
    group.add_argument("--accelerator", choices=["auto", "cpu", "cuda", "mps"], help="default: a GPU if there is one")
    group.add_argument("--devices", type=int, metavar="N", help="processes on each node (default: one for each GPU)")
    group.add_argument("--num-nodes", type=int, metavar="N", help="default: 1")
    group.add_argument("--precision", choices=["32", "16-mixed", "bf16-mixed"], help="of training (default: 32)")
    group.add_argument("--workers", type=int, metavar="N", help="loader workers of each process (default: up to 8)")


def given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    values = {name: getattr(arguments, name, None) for name in names}
    return {name: tuple(value) if type(value) is list else value for name, value in values.items() if value is not None}


def run_from(arguments: argparse.Namespace, folder: Path) -> Run:
    import cv2

    from mmcanon.ssl.training import Run

    cv2.setNumThreads(0)  # the workers already fill the cores
    names = ("resume", "stop_after", "accelerator", "devices", "num_nodes", "precision", "workers")
    return Run(folder=folder, **given(arguments, names))


def _literal(text: str) -> Any:
    try:
        value = ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return {"true": True, "false": False}.get(text, text)
    return tuple(value) if isinstance(value, list | set) else value
