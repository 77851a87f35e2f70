"""Train a plain and a canonicalized classifier on drawn moths, and compare them. Needs no download."""

import argparse
from pathlib import Path

_TURNED_SHARE = 0.3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("work_dirs/demo"), metavar="DIR", help="(default: %(default)s)"
    )
    parser.add_argument("--epochs", type=int, metavar="N", help="train for more or fewer epochs")


def run(arguments: argparse.Namespace) -> None:
    from mmcanon.files import locked_folder

    with locked_folder(arguments.out):
        _compare(arguments)


def _compare(arguments: argparse.Namespace) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from mmcanon.cli._rotation_report import measure_rotation
    from mmcanon.evaluation import write_specimens
    from mmcanon.mm.engine import train_on_specimens
    from mmcanon.reports import save_polar_plot

    out, data = arguments.out, arguments.out / "specimens"
    true_degrees = write_specimens(data / "train", per_class=40, turned_share=_TURNED_SHARE, seed=0)
    test_count = len(write_specimens(data / "val", per_class=15, turned_share=0, seed=1))
    print(
        f"The specimens are synthetic: {len(true_degrees)} drawn moths to train on, about {_TURNED_SHARE:.0%} of them"
    )
    print(f"turned by a known angle, and {test_count} upright ones to test on.")

    accuracy = Table("Model", "Upright (%)", "Rotated, mean of 17 (%)", "Same answer at all 17 (%)", box=box.SIMPLE)
    variance = Table("Bootstrap round", "True pose variance (deg²)", box=box.SIMPLE)
    curves = {}
    for name, recipe in (("plain", "vanilla"), ("canonicalized", "boot")):
        print(f"Training the {name} model...", flush=True)
        config = f"canon/tiny_specimens_{recipe}"
        evaluator, variances = train_on_specimens(config, data, true_degrees, out / name, arguments.epochs)
        result = measure_rotation(evaluator, name, out / name)
        accuracy.add_row(name, *(f"{figure:.1f}" for figure in (result.clean, result.mean, result.stable)))
        curves[name] = result.top1
        for number, value in enumerate(variances):  # the recipe has one round an epoch
            variance.add_row(str(number or "before"), f"{value:.0f}")
    save_polar_plot(out / "polar.png", result.degrees, curves)
    Console().print(accuracy, variance)
    print(f"Pictures: {out / 'polar.png'}, {out / 'canonicalized/aligned.png'} and {out / 'canonicalized/bootstrap'}/")
