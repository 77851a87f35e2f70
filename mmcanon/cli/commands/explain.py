"""Draw where a classifier looks in each image, under turns and Möbius views, side by side."""

from __future__ import annotations

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING

from mmcanon.cli.options.config import add_config_options, config_from, overrides
from mmcanon.cli.options.picture_paths import picture_paths
from mmcanon.errors import InputError

if TYPE_CHECKING:
    from mmcanon.mm.inference import Predictor

_COLUMNS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s (CONFIG CHECKPOINT | --model timm/NAME) IMAGES... [options]"
    parser.add_argument("inputs", nargs="+", metavar="IMAGES", help="image files, or folders to search")
    parser.add_argument("--model", metavar="timm/NAME", help="a pretrained timm model, in place of those two")
    parser.add_argument("--out", type=Path, default=Path("explanations"), metavar="DIR", help="default: explanations")
    parser.add_argument(
        "--degrees", type=float, nargs="+", default=[45, 90, 180, 270], help="the turns (default: 45 90 180 270)"
    )
    parser.add_argument("--magnitude", type=float, default=0.3, help="|c| of the Möbius views (default: 0.3)")
    parser.add_argument("--layer", metavar="NAME", help="such as backbone.layer3 (default: the last with a map)")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> None:
    images = arguments.inputs if arguments.model else arguments.inputs[2:]
    if not images:
        raise InputError("Give a config, a checkpoint and images, or --model timm/NAME and images")
    if not all(map(math.isfinite, [*arguments.degrees, arguments.magnitude])):
        raise InputError("--degrees and --magnitude take finite numbers")

    from mmcanon.files import EarlierRun, locked_folder, refuse_faults
    from mmcanon.mm.inference import Explainer
    from mmcanon.reports import save_panels

    out = arguments.out.expanduser()
    sheets, predictor = picture_paths(list(map(Path, images)), out), _predictor(arguments)
    explainer, earlier = Explainer(predictor, arguments.degrees, arguments.magnitude, arguments.layer), EarlierRun(out)
    with locked_folder(out):
        for image, sheet in sheets.items():
            if panels := explainer.panels(image):
                earlier.move(sheet)
                save_panels(sheet, panels, _COLUMNS)
                print(f"{sheet} shows the maps of {explainer.maps.layer}")
    if earlier.note:
        print(earlier.note)
    refuse_faults(predictor.faults)


def _predictor(arguments: argparse.Namespace) -> Predictor:
    from mmcanon.mm.config import timm_class_names, timm_config
    from mmcanon.mm.inference import Predictor

    if not arguments.model:
        arguments.config, arguments.checkpoint = arguments.inputs[:2]
        return Predictor(config_from(arguments), arguments.checkpoint, arguments.device)
    config = timm_config(arguments.model, data_root=".")  # only its pipeline is used
    config.merge_from_dict(overrides(arguments))
    predictor = Predictor(config, None, arguments.device)
    predictor.classes = timm_class_names(predictor.model.model)
    return predictor
