"""Count the people in images, or classify them, and write the results as CSV and as pictures."""

import argparse
from pathlib import Path

from mmcanon.cli.options.config import CONFIG_HELP, add_config_options, config_from
from mmcanon.cli.options.picture_paths import picture_paths
from mmcanon.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help=CONFIG_HELP)
    parser.add_argument("checkpoint")
    parser.add_argument("images", nargs="+", type=Path, help="image files, or folders to search")
    parser.add_argument("--out", type=Path, default=Path("predictions"), metavar="DIR", help="default: predictions")
    parser.add_argument("--no-pictures", action="store_true", help="write the CSV files only")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    crowds = parser.add_argument_group("for crowds")
    crowds.add_argument("--threshold", type=float, help="count scores above this (default: the checkpoint's)")
    crowds.add_argument("--tile-size", type=int, metavar="PIXELS", help="less needs less memory (default: 1024)")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from mmcanon.files import locked_folder

    out = arguments.out.expanduser()
    pictures = picture_paths(arguments.images, out / "pictures")
    with locked_folder(out):
        _predict(arguments, pictures, out)


def _predict(arguments: argparse.Namespace, pictures: dict[Path, Path], out: Path) -> None:
    from rich.console import Console
    from rich.progress import track

    from mmcanon.files import refuse_faults
    from mmcanon.mm.inference import Predictor
    from mmcanon.reports import make_room, report_for, require_no_foreign_files

    require_no_foreign_files(out)
    config = config_from(arguments)
    for option in ("threshold", "tile_size"):
        if (value := getattr(arguments, option)) is not None:
            if config.model.get("type") != "mmcanon.P2PNet":
                raise InputError(f"--{option.replace('_', '-')} is for crowd counting only")
            config.model[option] = value
    predictor, report = Predictor(config, arguments.checkpoint, arguments.device), None
    console = Console(stderr=True)
    predictions, hidden = predictor(list(pictures)), not console.is_terminal
    for path, sample in track(predictions, "Predicting", len(pictures), console=console, disable=hidden):
        if report is None:
            report = report_for(sample, predictor.classes)
            make_room(out)
        report.add(path, sample)
        if not arguments.no_pictures:
            try:
                report.draw(path, sample, pictures[path])
            except InputError as error:
                predictor.faults.append(str(error))
    if report is not None:
        print(report.write(out))
    refuse_faults(predictor.faults)
