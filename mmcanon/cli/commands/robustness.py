"""Measure how a trained model copes with turned, distorted or otherwise changed test images."""

from __future__ import annotations

import argparse
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mmcanon.cli._result_files import require_room_for_results, save_results, save_rotation_pictures
from mmcanon.cli.options.config import add_config_options, add_run_arguments, overrides, run_from
from mmcanon.cli.options.recipes import (
    add_recipe_options,
    add_tilt_options,
    recipe_from,
    recipe_options,
    tilt_recipe_from,
)
from mmcanon.errors import InputError
from mmcanon.limits import MAX_PASSES, MAX_VALUES

if TYPE_CHECKING:
    from mmengine.config import Config

    from mmcanon.evaluation import SuiteResult
    from mmcanon.mm.inference import ClassifierEvaluator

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
    add_run_arguments(parser, required=False)
    parser.add_argument("--model", metavar="timm/NAME", help="a pretrained timm model, in place of a run")
    parser.add_argument(
        "--suite",
        choices=["rotation", "quarter", "rotoscale", "perspective", "tilt", "imagenet-e", "imagenet-x"],
        help="what to do to the images (default: rotation; tilt for a counter or a re-identification model)",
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

    from mmcanon.cli._result_tables import print_result
    from mmcanon.evaluation import read_imagenet_x
    from mmcanon.files import locked_folder
    from mmcanon.mm.inference import MetricEvaluator
    from mmcanon.mm.tasks import task_of

    factors = read_imagenet_x(arguments.annotations) if arguments.suite == "imagenet-x" else {}
    config, checkpoint = _config_and_checkpoint(arguments)
    has_own_metric = task_of(config.get("model")).robustness is not None
    arguments.suite = arguments.suite or ("tilt" if has_own_metric else "rotation")
    _require_options_of_suite(arguments)
    if has_own_metric and (
        arguments.suite not in ("tilt", "perspective") or arguments.pd_set or arguments.canonicalizer
    ):
        raise InputError(
            "A counter or a re-identification model takes --suite tilt or perspective, "
            "without --pd-set or --canonicalizer"
        )
    name = Path(arguments.model).name if arguments.model else Path(config.filename).stem
    name += "" if arguments.canonicalizer is None else "_canonicalized"
    out = arguments.out or Path("work_dirs", name, arguments.suite)
    has_pictures = arguments.suite in ("rotation", "quarter", "rotoscale")
    with locked_folder(out):
        require_room_for_results(out)
        if has_own_metric:
            recipe = tilt_recipe_from(arguments) if arguments.suite == "tilt" else recipe_from(arguments)
            result = MetricEvaluator(config, checkpoint, arguments.device).suite(recipe)
        else:
            evaluator = _evaluator(arguments, config, checkpoint)
            result = _measure(arguments, evaluator, factors)
        save_results(out, result)
        if has_pictures:
            save_rotation_pictures(out, name, result, evaluator.alignment_examples())
    print_result(result)
    print(f"Results {'and pictures ' if has_pictures else ''}are in {out}")


def _measure(
    arguments: argparse.Namespace, evaluator: ClassifierEvaluator, factors: dict[str, set[str]]
) -> SuiteResult:
    from mmcanon import evaluation
    from mmcanon.files import class_folders
    from mmcanon.mm.datasets import IMAGENET_E_ORIGINALS

    predict = evaluator.predict
    match arguments.suite:
        case "rotation":
            return evaluation.rotation_suite(predict, evaluator.turned, arguments.angles)
        case "quarter":
            return replace(evaluation.rotation_suite(predict, evaluator.quarter_turned, 4), suite="quarter")
        case "rotoscale":
            zoom_out = arguments.scales or evaluation.PAPER_ZOOMS
            return evaluation.rotoscale_suite(predict, evaluator.turned, arguments.angles, zoom_out)
        case "tilt":
            tilts = tilt_recipe_from(arguments)
            return evaluation.tilt_suite(predict, partial(evaluator.distorted, tilts), tilts)
        case "imagenet-e":
            root = Path(evaluator.dataset.data_root)
            folders = {name: root / name for name in class_folders(root) if name != IMAGENET_E_ORIGINALS}
            return evaluation.imagenet_e_suite(predict, evaluator.read_from(folders), list(folders))
        case "imagenet-x":
            return evaluation.imagenet_x_suite(predict, evaluator.batches(), evaluator.paths(), factors)
    if arguments.pd_set:
        folders = evaluation.subset_folders(arguments.pd_set)
        manifest = evaluation.read_manifest(arguments.pd_set) or {}
        result = evaluation.perspective_suite(predict, evaluator.read_from(folders), list(folders))
        return replace(result, settings={"pd_set": str(arguments.pd_set), **manifest.get("settings", {})})
    views = recipe_from(arguments)
    return replace(evaluation.perspective_suite(predict, partial(evaluator.distorted, views)), settings=views.as_dict())


def _evaluator(arguments: argparse.Namespace, config: Config, checkpoint: str | None) -> ClassifierEvaluator:
    from mmcanon.canon import Canonicalizer
    from mmcanon.mm.config import leaf_configs
    from mmcanon.mm.inference import ClassifierEvaluator

    if arguments.suite == "imagenet-e" and config.get("test_dataloader"):  # its originals, through the same pipeline
        pipeline = next(leaf_configs(config.test_dataloader.dataset))["pipeline"]
        originals = {"type": "mmcanon.ImageNetE", "data_root": arguments.data_root, "pipeline": pipeline}
        config.test_dataloader.dataset = originals
    canonicalizer = arguments.canonicalizer and Canonicalizer.load(arguments.canonicalizer, backbone=arguments.backbone)
    evaluator = ClassifierEvaluator(config, checkpoint, arguments.device)
    if canonicalizer:
        # Each suite is met with the turns that it makes. One that makes none gets the wrapper's default.
        evaluator.add_canonicalizer(canonicalizer, None if arguments.suite in ("rotation", "rotoscale") else 4)
    return evaluator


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
        if count > MAX_VALUES:
            raise argparse.ArgumentTypeError(f"COUNT must be at most {MAX_VALUES}, not {count:.0f}")
        return [round(low * (high / low) ** (step / (count - 1)), 6) for step in range(int(count))]
    except ValueError:
        raise argparse.ArgumentTypeError(f"give positive factors as 1,1.25 or 0.8:1.25:17, not {text!r}") from None


def _check(arguments: argparse.Namespace) -> None:
    if bool(arguments.config) == bool(arguments.model):
        raise InputError(
            "Give either a run (a work folder, a checkpoint, or a config and a checkpoint) or --model timm/NAME"
        )
    if arguments.suite == "rotoscale" and (passes := arguments.angles * len(arguments.scales or ())) > MAX_PASSES:
        raise InputError(f"--angles times the number of --scales must be at most {MAX_PASSES:,}, not {passes:,}")
    if arguments.backbone and not arguments.canonicalizer:
        raise InputError("--backbone belongs to --canonicalizer")
    if arguments.suite or arguments.model:  # otherwise the run decides the suite
        _require_options_of_suite(arguments)
    if arguments.pd_set and (recipe := list(recipe_options(arguments))):
        raise InputError(f"--{recipe[0]} cannot change a set that is already built")
    if arguments.suite == "imagenet-e" and arguments.data_root is None:
        raise InputError("--suite imagenet-e needs --data-root: the folder with labels.txt and ori/")
    # A wrong value shows now, before the model is loaded.
    recipe_from(arguments)
    tilt_recipe_from(arguments)


def _require_options_of_suite(arguments: argparse.Namespace) -> None:
    for option, suites in _SUITES_OF_OPTION.items():
        if getattr(arguments, option) is not None and arguments.suite not in suites:
            raise InputError(f"--{option.replace('_', '-')} belongs to --suite {' or '.join(suites)}")


def _config_and_checkpoint(arguments: argparse.Namespace) -> tuple[Config, str | None]:
    from mmcanon.evaluation import read_manifest
    from mmcanon.mm.config import apply_overrides, timm_config

    if not arguments.model:
        return run_from(arguments, with_test_set=True)
    manifest = read_manifest(arguments.pd_set) if arguments.pd_set else None
    config = timm_config(arguments.model, arguments.data_root or (manifest["settings"]["source"] if manifest else None))
    apply_overrides(config, overrides(arguments))
    return config, None
