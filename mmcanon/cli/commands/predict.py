"""Classify images, count the people in them, or find them in a gallery. Writes tables and pictures."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from mmcanon.cli.options.config import CONFIG_HELP, add_config_options, config_from
from mmcanon.cli.options.picture_paths import picture_paths
from mmcanon.errors import InputError

if TYPE_CHECKING:
    from mmcanon.mm.inference import Predictor

_TOP = 10
_FEATURES = "features.safetensors"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help=CONFIG_HELP)
    parser.add_argument("checkpoint")
    parser.add_argument("images", nargs="+", type=Path, help="image files or folders; in a search, the queries")
    parser.add_argument("--out", type=Path, default=Path("predictions"), metavar="DIR", help="default: predictions")
    parser.add_argument("--no-pictures", action="store_true", help="write the CSV files only")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    crowds = parser.add_argument_group("for crowds")
    crowds.add_argument("--threshold", type=float, help="count scores above this (default: the checkpoint's)")
    crowds.add_argument("--tile-size", type=int, metavar="PIXELS", help="less needs less memory (default: 1024)")
    search = parser.add_argument_group("for re-identification")
    search.add_argument("--gallery", nargs="+", action="extend", type=Path, metavar="PATH", help="the images to search")
    search.add_argument("--top", type=int, metavar="N", help=f"how many matches each query gets (default: {_TOP})")
    search.add_argument(
        "--features",
        type=Path,
        metavar="FILE",
        help=f"where features are kept for the next search (default: {_FEATURES} in --out)",
    )
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from mmcanon.files import locked_folder, refuse_faults
    from mmcanon.reports import require_no_foreign_files

    if not arguments.gallery and (arguments.top is not None or arguments.features):
        raise InputError("--top and --features are for a search, which needs --gallery")
    if arguments.top is not None and arguments.top < 1:
        raise InputError(f"--top must be 1 or more, not {arguments.top}")
    out = arguments.out.expanduser()
    pictures = picture_paths(arguments.images, out / "pictures")
    gallery = list(picture_paths(arguments.gallery, out / "pictures")) if arguments.gallery else []
    with locked_folder(out):
        require_no_foreign_files(out)
        predictor = _predictor(arguments)
        if gallery:
            _search(arguments, predictor, list(pictures), gallery, out)
        else:
            _predict(arguments, predictor, pictures, out)
    refuse_faults(list(dict.fromkeys(predictor.faults)))


def _predictor(arguments: argparse.Namespace) -> Predictor:
    from mmcanon.mm.inference import Predictor

    config = config_from(arguments)
    for option in ("threshold", "tile_size"):
        if (value := getattr(arguments, option)) is not None:
            if config.model.get("type") != "mmcanon.P2PNet":
                raise InputError(f"--{option.replace('_', '-')} is for crowd counting only")
            config.model[option] = value
    return Predictor(config, arguments.checkpoint, arguments.device)


def _predict(arguments: argparse.Namespace, predictor: Predictor, pictures: dict[Path, Path], out: Path) -> None:
    from mmcanon.console import track
    from mmcanon.reports import make_room, report_for

    report = None
    for path, sample in track(predictor(list(pictures)), "Predicting", len(pictures)):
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


def _search(
    arguments: argparse.Namespace, predictor: Predictor, queries: list[Path], gallery: list[Path], out: Path
) -> None:
    from mmcanon.reports import make_room, write_matches

    from ._search import search

    features = (arguments.features or out / _FEATURES).expanduser()
    matches, gallery_size = search(predictor, queries, gallery, features, arguments.top or _TOP)
    make_room(out)
    print(write_matches(out, matches, gallery_size, with_page=not arguments.no_pictures))
