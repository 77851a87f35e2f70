"""Measure how a trained classifier copes with turned, distorted or otherwise changed test images."""

from __future__ import annotations

import argparse
import math
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from mmcanon.cli._saved_results import save_results
from mmcanon.cli.options.config import CONFIG_HELP, add_config_options, config_from, overrides
from mmcanon.cli.options.recipes import (
    add_recipe_options,
    add_tilt_options,
    recipe_from,
    recipe_options,
    tilt_recipe_from,
)
from mmcanon.errors import InputError

if TYPE_CHECKING:
    from mmengine.config import Config

_SUITES_OF_OPTION = {
    "pd_set": ("perspective",),
    "magnitude": ("perspective",),
    "d": ("perspective",),
    "seed": ("perspective", "tilt"),
    "tilts": ("tilt",),
    "focal_length": ("tilt",),
    "annotations": ("imagenet-x",),
    "scales": ("rotoscale",),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", help=CONFIG_HELP)
    parser.add_argument("checkpoint", nargs="?")
    parser.add_argument("--model", metavar="timm/NAME", help="a pretrained timm model, in place of those two")
    parser.add_argument(
        "--suite",
        choices=["rotation", "quarter", "rotoscale", "perspective", "tilt", "imagenet-e", "imagenet-x"],
        default="rotation",
        help="what to do to the images",
    )
    parser.add_argument("--canonicalizer", metavar="FILE", help="put this one, or everyday, in front of the model")
    parser.add_argument("--backbone", metavar="DIR", help="the weights of its backbone, if they cannot be fetched")
    parser.add_argument("--out", type=Path, metavar="DIR", help="for results (default: work_dirs/<config>/<suite>)")
    parser.add_argument("--angles", type=int, default=17, metavar="N", help="how many rotations (default: 17)")
    parser.add_argument(
        "--scales",
        type=_factors,
        metavar="LIST",
        help="factors to zoom out by, or LOW:HIGH:COUNT in equal ratios, as 0.8:1.25:17 (default: 1,1.125,1.25)",
    )
    parser.add_argument("--pd-set", type=Path, metavar="DIR", help="read the perspective subsets from a built set")
    parser.add_argument("--annotations", type=Path, metavar="PATH", help="ImageNet-X's (default: its package's)")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add_recipe_options(parser)
    add_tilt_options(parser)
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> None:
    _check(arguments)
    with ExitStack() as until_done:
        _measure(arguments, until_done)


def _measure(arguments: argparse.Namespace, until_done: ExitStack) -> None:
    from mmcanon.canon import Canonicalizer
    from mmcanon.cli import _condition_suites as suites
    from mmcanon.cli._condition_tables import print_conditions
    from mmcanon.cli._rotation_report import (
        measure_quarter_turns,
        measure_rotation,
        measure_rotoscale,
        print_rotation,
        print_rotoscale,
    )
    from mmcanon.evaluation import PAPER_ZOOMS, read_imagenet_x
    from mmcanon.files import locked_folder
    from mmcanon.mm.inference import ClassifierEvaluator

    recipe, tilts, config = recipe_from(arguments), tilt_recipe_from(arguments), _config(arguments)
    name = Path(arguments.model).name if arguments.model else Path(config.filename).stem
    name += "" if arguments.canonicalizer is None else "_canonicalized"
    out = arguments.out or Path("work_dirs", name, arguments.suite)
    until_done.enter_context(locked_folder(out))
    if arguments.suite == "imagenet-e":
        suites.use_imagenet_e(config, arguments.data_root)
    canonicalizer = arguments.canonicalizer and Canonicalizer.load(arguments.canonicalizer, None, arguments.backbone)
    evaluator = ClassifierEvaluator(config, arguments.checkpoint, arguments.device)
    if canonicalizer:
        # Each suite is met with the turns that it makes. One that makes none gets the wrapper's default.
        evaluator.put_behind(canonicalizer, None if arguments.suite in ("rotation", "rotoscale") else 4)
    if arguments.suite in ("rotation", "quarter", "rotoscale"):
        if arguments.suite == "quarter":
            print_rotation(measure_quarter_turns(evaluator, name, out))
        elif arguments.suite == "rotation":
            print_rotation(measure_rotation(evaluator, name, out, arguments.angles))
        else:
            print_rotoscale(measure_rotoscale(evaluator, out, arguments.angles, arguments.scales or PAPER_ZOOMS))
        print(f"Results and pictures are in {out}")
        return
    if arguments.suite == "imagenet-e":
        result = suites.measure_imagenet_e(evaluator)
    elif arguments.suite == "imagenet-x":
        result = suites.measure_imagenet_x(evaluator, read_imagenet_x(arguments.annotations))
    elif arguments.suite == "tilt":
        result = suites.measure_tilt(evaluator, tilts)
    elif arguments.pd_set:
        result = suites.measure_built_set(evaluator, arguments.pd_set)
    else:
        result = suites.measure_on_the_fly(evaluator, recipe)
    save_results(out, result.as_dict())
    print_conditions(result)
    print(f"Results are in {out}")


def _factors(text: str) -> list[float]:
    try:
        factors = [float(part) for part in text.split(":" if ":" in text else ",")]
        if not all(0 < factor < math.inf for factor in factors):
            raise ValueError(text)
        if ":" not in text:
            return factors
        low, high, count = factors
        if count < 2 or not count.is_integer():
            raise ValueError(text)
        return [round(low * (high / low) ** (step / (count - 1)), 6) for step in range(int(count))]
    except ValueError:
        raise argparse.ArgumentTypeError(f"give positive factors as 1,1.25 or 0.8:1.25:17, not {text!r}") from None


def _check(arguments: argparse.Namespace) -> None:
    if arguments.config if arguments.model else not arguments.checkpoint:
        raise InputError("Give either a config and a checkpoint, or --model timm/NAME")
    if arguments.backbone and not arguments.canonicalizer:
        raise InputError("--backbone belongs to --canonicalizer")
    for option, suites in _SUITES_OF_OPTION.items():
        if getattr(arguments, option) is not None and arguments.suite not in suites:
            raise InputError(f"--{option.replace('_', '-')} belongs to --suite {' or '.join(suites)}")
    if arguments.pd_set and (recipe := list(recipe_options(arguments))):
        raise InputError(f"--{recipe[0]} cannot change a set that is already built")


def _config(arguments: argparse.Namespace) -> Config:
    from mmcanon.evaluation import read_manifest
    from mmcanon.mm.config import timm_config

    if not arguments.model:
        return config_from(arguments)
    manifest = read_manifest(arguments.pd_set) if arguments.pd_set else None
    config = timm_config(arguments.model, arguments.data_root or (manifest["settings"]["source"] if manifest else None))
    config.merge_from_dict(overrides(arguments))
    return config
