"""The options that say how perspective subsets are made."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmcanon.evaluation import PerspectiveRecipe


def add_recipe_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("perspective distortion")
    group.add_argument("--magnitude", nargs="+", type=float, metavar="C", help="|c|, or its range (default: 0.2 0.3)")
    group.add_argument("--d", type=float, help="0.75, the default, is as hard as ImageNet-PD; the paper's text has 1")
    group.add_argument("--seed", type=int, help="with its name, this decides each file's magnitudes (default: 0)")


def recipe_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that were given."""
    return {name: value for name in ("magnitude", "d", "seed") if (value := getattr(arguments, name)) is not None}


def recipe_from(arguments: argparse.Namespace) -> PerspectiveRecipe:
    from mmcanon.evaluation import PerspectiveRecipe

    return PerspectiveRecipe(**recipe_options(arguments))
