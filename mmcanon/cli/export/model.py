"""Write a classifier, with its canonicalizer, as one ONNX or torch.export file that needs no MMPretrain."""

import argparse
from pathlib import Path

from mmcanon.cli.options.config import CONFIG_HELP, add_config_options, config_from
from mmcanon.errors import InputError

from ._target import add_target_options, target_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help=CONFIG_HELP)
    parser.add_argument("checkpoint", type=Path)
    add_target_options(parser, "model.onnx")
    parser.add_argument(
        "--size", type=int, nargs=2, metavar=("H", "W"), help="of the input (default: what the test pipeline gives)"
    )
    add_config_options(parser)
    parser.epilog = "The name of FILE chooses the format: .onnx, or .pt2 for torch.export."


def run(arguments: argparse.Namespace) -> None:
    out = target_from(arguments, "model.onnx")
    if arguments.size and min(arguments.size) < 1:
        raise InputError(f"--size must be positive, not {arguments.size}")

    from mmcanon.mm.export import export_model, format_of, load_export_wrapper

    file_format = format_of(out)
    classifier = load_export_wrapper(config_from(arguments), str(arguments.checkpoint.expanduser()), arguments.size)
    difference = export_model(classifier, file_format, out)
    about = classifier.description()
    print(f"Wrote {out}. On trial images, its scores are within {difference:.1e} of MMPretrain's.")
    print(f"Input: {about['input']}")
    for number, step in enumerate(about["preprocessing"], start=1):
        print(f"  {number}. {step}")
    print(f"Outputs: {', '.join(about['outputs'])}")
