"""Write what was trained in a form that other tools load."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmcanon.cli.options.config import add_config_options, add_run_arguments, checkpoint_from, run_from
from mmcanon.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="WHAT")
    parsers = {}
    for kind, (export, default_name) in _EXPORTS.items():
        own = parsers[kind] = kinds.add_parser(kind, help=export.__doc__, description=export.__doc__)
        own.add_argument("--out", type=Path, metavar="FILE", help=f"default: {default_name} beside the checkpoint")
        if kind != "backbone":
            own.add_argument("--overwrite", action="store_true", help="replace FILE, and keep a copy in earlier-runs/")
    for kind in ("canonicalizer", "model"):
        add_run_arguments(parsers[kind])
        add_config_options(parsers[kind])
    parsers["backbone"].add_argument("checkpoint", type=Path, help="from mmcanon pretrain, or its work folder")
    parsers["poses"].add_argument("run_name", metavar="RUN", help="a work folder or a checkpoint, from BootstrapHook")
    parsers["model"].add_argument(
        "--size", type=int, nargs=2, metavar=("H", "W"), help="take prepared images of this size, not photos"
    )
    parsers["model"].epilog = "The name of FILE chooses the format: .onnx, or .pt2 for torch.export."


def run(arguments: argparse.Namespace) -> None:
    export, _ = _EXPORTS[arguments.kind]
    export(arguments)


def _backbone(arguments: argparse.Namespace) -> None:
    """Write the backbone from `mmcanon pretrain` for fine-tuning in MMPretrain."""
    import torch

    from mmcanon.files import atomic_file
    from mmcanon.mm.export import backbone_checkpoint
    from mmcanon.ssl import checkpoint_file, read_pretrained, timm_options

    source = checkpoint_file(arguments.checkpoint)
    model, settings = read_pretrained(source)
    exported = backbone_checkpoint(model, settings.backbone, timm_options(settings), settings.size)
    with _target(arguments, source) as out, atomic_file(out) as file:
        torch.save(exported, file)
    loading = {"type": "Pretrained", "checkpoint": str(out), "prefix": "backbone"}
    print(f"{out} holds all {len(exported['state_dict'])} keys of this MMPretrain backbone:")
    print({**exported["meta"]["backbone"], "init_cfg": loading})


def _canonicalizer(arguments: argparse.Namespace) -> None:
    """Write a checkpoint's canonicalizer on its own, for another classifier or for mmcanon align."""
    from mmcanon.mm.inference import TrainedModel

    with _target(arguments, checkpoint_from(arguments)) as out:
        model = TrainedModel(*run_from(arguments), "cpu").model
        if not hasattr(model, "canonicalizer"):
            raise InputError(f"The model of {arguments.config} has no canonicalizer")
        model.canonicalizer.save(out)
    print(f"Wrote {out}")


def _model(arguments: argparse.Namespace) -> None:
    """Write a model, with its preprocessing, as one ONNX or torch.export file that needs no MMPretrain."""
    from mmcanon.mm.export import ExportWrapper, export_model, format_of
    from mmcanon.mm.inference import TrainedModel

    with _target(arguments, checkpoint_from(arguments)) as out:
        file_format = format_of(out)
        wrapper = ExportWrapper(TrainedModel(*run_from(arguments), "cpu"), arguments.size)
        differences = export_model(wrapper, file_format, out)
    about = wrapper.description()
    print(f"Wrote {out}. On trial images, it is within {max(differences.values()):.1e} of what predict gives.")
    print(f"Input: {about['input']}")
    for number, step in enumerate(about["preprocessing"], start=1):
        print(f"  {number}. {step}")
    print(f"Outputs: {', '.join(about['outputs'])}")


def _poses(arguments: argparse.Namespace) -> None:
    """Write the pose table of a training run as a poses.csv."""
    from mmcanon.mm.export import export_poses
    from mmcanon.mm.inference import find_checkpoint

    checkpoint = find_checkpoint(arguments.run_name)
    with _target(arguments, checkpoint) as out:
        print(f"{out} holds the poses of {export_poses(Path(checkpoint), out)} training images.")


@contextmanager
def _target(arguments: argparse.Namespace, checkpoint: str | Path) -> Iterator[Path]:
    from mmcanon.files import keeping_earlier, require_own

    _, default_name = _EXPORTS[arguments.kind]
    if not Path(checkpoint).is_file():
        raise InputError(f"{checkpoint} is not a file")
    out = arguments.out or Path(checkpoint).with_name(default_name)
    if out.is_dir() or (out.exists() and out.samefile(checkpoint)):
        raise InputError(f"{out} is {'a folder' if out.is_dir() else 'the checkpoint itself'}: choose another --out")
    if arguments.kind == "backbone":
        require_own("backbone", out)
    elif out.exists() and not arguments.overwrite:
        raise InputError(f"{out} exists: choose another --out, or add --overwrite")
    with keeping_earlier(out):
        yield out


_EXPORTS = {
    "backbone": (_backbone, "backbone.pth"),
    "canonicalizer": (_canonicalizer, "canonicalizer.safetensors"),
    "model": (_model, "model.onnx"),
    "poses": (_poses, "poses.csv"),
}
