"""Draw where a classifier looks in each image, under turns and Möbius views, side by side."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from mmcanon.cli.options.config import add_config_options, add_run_arguments, images_from, overrides, run_from
from mmcanon.cli.options.picture_paths import picture_paths
from mmcanon.errors import InputError

if TYPE_CHECKING:
    from mmcanon.files import EarlierRun
    from mmcanon.mm.inference import TrainedModel

_COLUMNS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s (RUN | CONFIG CHECKPOINT | --model timm/NAME) IMAGES... [options]"
    add_run_arguments(parser, images="image files, or folders to search")
    parser.add_argument("--model", metavar="timm/NAME", help="a pretrained timm model, in place of a run")
    parser.add_argument("--out", type=Path, default=Path("explanations"), metavar="DIR", help="default: explanations")
    parser.add_argument(
        "--degrees", type=float, nargs="+", default=[45, 90, 180, 270], help="the turns (default: 45 90 180 270)"
    )
    parser.add_argument("--magnitude", type=float, default=0.3, help="|c| of the Möbius views (default: 0.3)")
    parser.add_argument("--layer", metavar="NAME", help="such as backbone.layer3 (default: the last with a map)")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.model:  # so all that was named is an image
        images = [Path(name) for name in (arguments.config, arguments.checkpoint, *arguments.images) if name]
    else:
        images = images_from(arguments)

    from mmcanon.files import SHEET_LIST, EarlierRun, locked_folder, refuse_faults, require_own, write_json

    out = arguments.out
    sheets, earlier, faults = picture_paths(images, out), EarlierRun(out), []
    require_own("sheet", *sheets.values())

    from mmcanon.mm.inference import Explainer
    from mmcanon.reports import save_panels

    trained = _trained(arguments)
    explainer = Explainer(trained, arguments.degrees, arguments.magnitude, arguments.layer)
    with locked_folder(out):
        write_json(out / SHEET_LIST, {"version": 1, "sheets": _follow_images(out, sheets, earlier)})
        for image, sheet in sheets.items():
            try:
                loaded = trained.loaded(image)
            except InputError as error:
                faults.append(str(error))
                continue
            panels = explainer.panels(loaded, image.name)
            earlier.move(sheet)
            save_panels(sheet, panels, _COLUMNS)
            print(f"{sheet} shows the maps of {explainer.maps.layer}")
    if earlier.note:
        print(earlier.note)
    refuse_faults(faults)


def _follow_images(out: Path, sheets: dict[Path, Path], earlier: EarlierRun) -> dict[str, str]:
    """Put aside the sheets of images that are gone. Returns the list of the others and of the new ones."""
    from mmcanon.files import is_untouched_sheet, listed_sheets

    listed = {name: image for name, image in listed_sheets(out).items() if (out / name).exists()}
    gone = [name for name, image in listed.items() if not (out / image).exists() and is_untouched_sheet(out / name)]
    earlier.move(*(out / name for name in gone))
    for image, sheet in sheets.items():
        listed[sheet.relative_to(out).as_posix()] = os.path.relpath(image.resolve(), out.resolve())
    return {name: image for name, image in listed.items() if (out / image).exists()}


def _trained(arguments: argparse.Namespace) -> TrainedModel:
    from mmcanon.mm.config import apply_overrides, timm_class_names, timm_config
    from mmcanon.mm.inference import TrainedModel

    if not arguments.model:
        return TrainedModel(*run_from(arguments), arguments.device)
    config = timm_config(arguments.model, data_root=".")  # only its pipeline is used
    apply_overrides(config, overrides(arguments))
    trained = TrainedModel(config, None, arguments.device)
    trained.classes = timm_class_names(trained.model.model)
    return trained
