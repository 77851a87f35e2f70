"""Classify images, count the people in them, or find them in a gallery. Writes tables and pictures."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from mmcanon.cli.options.config import add_config_options, add_run_arguments, images_from, run_from
from mmcanon.cli.options.picture_paths import picture_paths
from mmcanon.errors import InputError

if TYPE_CHECKING:
    from mmcanon.mm.inference import TrainedModel

_TOP = 10
_OUTPUTS = ("counts.csv", "points.csv", "labels.csv", "matches.csv", "matches.html", "pictures")
_FEATURES = "features.safetensors"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser, images="image files or folders; in a search, the queries")
    parser.add_argument("--out", type=Path, default=Path("predictions"), metavar="DIR", help="default: predictions")
    parser.add_argument("--no-pictures", action="store_true", help="write the CSV files only")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    parser.add_argument(
        "--threshold",
        type=float,
        help="the score above which a head is counted, or a match is the same individual (default: the checkpoint's)",
    )
    crowds = parser.add_argument_group("for crowds")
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
    from mmcanon.files import locked_folder, refuse_faults, require_own

    if not arguments.gallery and (arguments.top is not None or arguments.features):
        raise InputError("--top and --features are for a search, which needs --gallery")
    out = arguments.out
    pictures = picture_paths(images_from(arguments), out / "pictures")
    gallery = list(picture_paths(arguments.gallery, out / "pictures")) if arguments.gallery else []
    faults: list[str] = []
    with locked_folder(out):
        require_own("prediction", *(out / name for name in _OUTPUTS))
        trained = _trained(arguments)
        if gallery:
            _search(arguments, trained, list(pictures), gallery, faults)
        else:
            _predict(arguments, trained, pictures, faults)
    refuse_faults(list(dict.fromkeys(faults)))


def _make_room(out: Path) -> None:
    from mmcanon.files import PREDICTIONS_MARK, make_room

    make_room(out, "prediction", *(out / name for name in _OUTPUTS))
    (out / PREDICTIONS_MARK).touch()


def _trained(arguments: argparse.Namespace) -> TrainedModel:
    from mmcanon.mm.inference import TrainedModel
    from mmcanon.mm.tasks import task_of

    config, checkpoint = run_from(arguments)
    task = task_of(config.get("model"))
    for option, use in {"threshold": "crowd counting and re-identification", "tile_size": "crowd counting"}.items():
        if (value := getattr(arguments, option)) is not None:
            if option not in task.predict_options:
                raise InputError(f"--{option.replace('_', '-')} is for {use} only")
            config.model[option] = value
    if arguments.gallery and not task.searches:
        raise InputError("--gallery is for re-identification only, with a config such as reid/resnet18_folder")
    if task.searches and not arguments.gallery:
        raise InputError("A re-identification model needs images to search: name them with --gallery")
    return TrainedModel(config, checkpoint, arguments.device)


def _predict(
    arguments: argparse.Namespace, trained: TrainedModel, pictures: dict[Path, Path], faults: list[str]
) -> None:
    from mmcanon.console import track

    out = arguments.out
    predictions: dict[Path, object] = {}
    for path, prediction in track(trained.predict_files(pictures, faults), "Predicting", len(pictures)):
        if not predictions:
            _make_room(out)
        predictions[path] = prediction
        if not arguments.no_pictures:
            try:
                trained.task.draw(path, prediction, pictures[path])
            except InputError as error:
                faults.append(str(error))
    if predictions:
        print(trained.task.write_tables(out, predictions))


def _search(
    arguments: argparse.Namespace, trained: TrainedModel, queries: list[Path], gallery: list[Path], faults: list[str]
) -> None:
    from mmcanon.mm.reid import Search
    from mmcanon.reports import write_matches

    out = arguments.out
    search = Search(trained, arguments.features or out / _FEATURES)
    queries, _ = search.embed(queries, "queries", faults)
    gallery, computed = search.embed(gallery, "gallery", faults)
    print(f"Computed the features of {computed} gallery images, and reused {len(gallery) - computed}")
    matches = search.best_matches(queries, gallery, arguments.top or _TOP)
    _make_room(out)
    threshold, note = trained.model.current_threshold, search.about_threshold()
    print(write_matches(out, matches, len(gallery), not arguments.no_pictures, threshold, note))
