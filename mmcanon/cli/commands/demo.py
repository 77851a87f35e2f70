"""Train a plain and a canonicalized classifier on drawn moths, and compare them. Needs no download."""

import argparse
from pathlib import Path

from mmcanon.cli._result_files import save_results, save_rotation_pictures

_TURNED_SHARE = 0.3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("work_dirs/demo"), metavar="DIR", help="default: %(default)s")
    parser.add_argument("--epochs", type=int, metavar="N", help="train for more or fewer epochs")


def run(arguments: argparse.Namespace) -> None:
    from mmcanon.files import DEMO_MARK, locked_folder, make_room

    out = arguments.out
    with locked_folder(out):
        make_room(out, "demo", *(out / name for name in ("specimens", "plain", "canonicalized", "polar.png")))
        (out / DEMO_MARK).touch()
        _compare(arguments)


def _compare(arguments: argparse.Namespace) -> None:
    from mmcanon.console import print_tables, table
    from mmcanon.evaluation import rotation_suite, write_specimens
    from mmcanon.mm.engine import train_on_specimens
    from mmcanon.reports import save_polar_plot

    out, data = arguments.out, arguments.out / "specimens"
    true_degrees = write_specimens(data / "train", per_class=40, turned_share=_TURNED_SHARE, seed=0)
    test_count = len(write_specimens(data / "val", per_class=15, turned_share=0, seed=1))
    print(
        f"The specimens are synthetic: {len(true_degrees)} drawn moths to train on, about {_TURNED_SHARE:.0%} of them"
    )
    print(f"turned by a known angle, and {test_count} upright ones to test on.")

    accuracy = table("Model", "Upright (%)", "Rotated, mean of 17 (%)", "Same answer at all 17 (%)")
    variance = table("Bootstrap round", "True pose variance (deg²)")
    curves = {}
    for name, recipe in (("plain", "vanilla"), ("canonicalized", "boot")):
        print(f"Training the {name} model...", flush=True)
        config = f"canon/tiny_specimens_{recipe}"
        evaluator, variances = train_on_specimens(config, data, true_degrees, out / name, arguments.epochs)
        result = rotation_suite(evaluator.predict, evaluator.turned)
        save_results(out / name, result)
        save_rotation_pictures(out / name, name, result, evaluator.alignment_examples())
        accuracy.add_row(name, *(f"{figure:.1f}" for figure in (result.clean, result.mean, result.stable)))
        curves[name] = result.top1
        for number, value in enumerate(variances):  # the recipe has one round an epoch
            variance.add_row(str(number or "before"), f"{value:.0f}")
    save_polar_plot(out / "polar.png", result.degrees, curves)
    print_tables(accuracy, variance)
    print(f"Pictures: {out / 'polar.png'}, {out / 'canonicalized/aligned.png'} and {out / 'canonicalized/bootstrap'}/")
