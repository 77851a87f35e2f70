"""The options that say how perspective subsets and tilted ones are made."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmcanon.evaluation import PerspectiveRecipe, TiltRecipe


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


def add_tilt_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("tilt", "--seed decides each file's axis")
    group.add_argument("--tilts", nargs="+", type=float, metavar="DEGREES", help="default: 30 45 60")
    group.add_argument("--focal-length", type=float, metavar="F", help="in halves of the longer side (default: 2)")


def tilt_recipe_from(arguments: argparse.Namespace) -> TiltRecipe:
    from mmcanon.evaluation import TiltRecipe

    options = {"degrees": arguments.tilts, "focal_length": arguments.focal_length, "seed": arguments.seed}
    return TiltRecipe(**{name: value for name, value in options.items() if value is not None})
