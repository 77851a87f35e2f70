"""Measure a pretrained backbone by kNN or a linear layer, on clean images and on the eight distorted subsets."""

import argparse
import dataclasses
from pathlib import Path

from mmcanon.cli._result_files import require_room_for_results, save_results
from mmcanon.cli.options.lightning import MOBIUS_OPTIONS, add_mobius_options, add_run_options, given, run_from
from mmcanon.cli.options.recipes import add_recipe_options, recipe_from
from mmcanon.errors import InputError

_LINEAR_SETTINGS = ("epochs", "batch_size", "lr", "min_scale", *MOBIUS_OPTIONS)
_OWN_OPTIONS = {"knn": ("neighbours",), "linear": (*_LINEAR_SETTINGS, "devices", "num_nodes", "precision")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="from mmcanon pretrain, or its work folder")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="class folders, or train/ and val/")
    parser.add_argument("--protocol", choices=list(_OWN_OPTIONS), default="knn", help="default: knn")
    parser.add_argument("--untrained", action="store_true", help="measure the weights that the run started from")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: <protocol>/ beside the checkpoint")
    parser.add_argument("--pd-set", type=Path, metavar="DIR", help="read the perspective subsets from a built set")
    parser.add_argument("--neighbours", type=int, metavar="K", help="how many vote in kNN (default: 20)")

    add = parser.add_argument_group("linear protocol").add_argument
    add("--epochs", type=int, metavar="N", help="default: 100")
    add("--batch-size", type=int, metavar="N", help="images a step, over all processes (default: 256)")
    add("--lr", type=float, help="the peak rate for 256 images, scaled with the batch (default: 0.1)")
    add("--min-scale", type=float, metavar="S", help="the smallest crop's share of the area (default: 0.08)")
    add_mobius_options(parser, "For the linear protocol. By default P is 0.8, and the rest is as in pretraining.")
    add_recipe_options(parser)
    add_run_options(parser)


def run(arguments: argparse.Namespace) -> None:
    _check(arguments)

    from mmcanon.cli._result_tables import print_result
    from mmcanon.ssl import checkpoint_file, epochs_done, read_pretrained
    from mmcanon.ssl.training import Probe, initial_model

    source = arguments.pd_set or recipe_from(arguments)
    checkpoint = checkpoint_file(arguments.checkpoint)
    backbone, settings = read_pretrained(checkpoint)
    measured = {
        "checkpoint": str(checkpoint),
        "untrained": arguments.untrained,
        "pretrained_epochs": 0 if arguments.untrained else epochs_done(checkpoint, "pretrain"),
        "data": str(arguments.data),
    }
    if arguments.untrained:
        backbone = initial_model(settings).backbone
    name = f"{arguments.protocol}_untrained" if arguments.untrained else arguments.protocol
    place = run_from(arguments, arguments.out or checkpoint.parent / name)
    with place.locked():
        require_room_for_results(place.folder)
        probe = Probe(backbone, settings, arguments.data, source, place)
        if arguments.protocol == "linear":
            result = probe.linear(**given(arguments, (*_LINEAR_SETTINGS, "seed")))
        else:
            result = probe.knn(**given(arguments, ["neighbours"]))
        if result is not None:
            result = dataclasses.replace(result, settings=result.settings | measured)
            save_results(place.folder, result)
            print_result(result)
            print(f"Results are in {place.folder}")


def _check(arguments: argparse.Namespace) -> None:
    for protocol, names in _OWN_OPTIONS.items():
        if protocol != arguments.protocol and (foreign := list(given(arguments, names))):
            raise InputError(f"--{foreign[0].replace('_', '-')} belongs to --protocol {protocol}")
    if arguments.pd_set and (recipe := list(given(arguments, ["magnitude", "d"]))):
        raise InputError(f"--{recipe[0]} cannot change a set that is already built")
