"""Write the backbone from `mmcanon pretrain` for fine-tuning in MMPretrain."""

import argparse
from pathlib import Path

from mmcanon.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="from mmcanon pretrain, or its work folder")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: backbone.pth beside the checkpoint")


def run(arguments: argparse.Namespace) -> None:
    import torch

    from mmcanon.files import atomic_file
    from mmcanon.mm.export import backbone_checkpoint
    from mmcanon.ssl import checkpoint_file, read_pretrained, timm_options

    source = checkpoint_file(arguments.checkpoint)
    model, settings = read_pretrained(source)
    out = (arguments.out or source.with_name("backbone.pth")).expanduser()
    if out.is_dir() or (out.exists() and out.samefile(source)):
        raise InputError(f"{out} is {'a folder' if out.is_dir() else 'the checkpoint itself'}: choose another --out")
    exported = backbone_checkpoint(model, settings.backbone, timm_options(settings), settings.size)
    with atomic_file(out) as file:
        torch.save(exported, file)
    loading = {"type": "Pretrained", "checkpoint": str(out), "prefix": "backbone"}
    print(f"{out} holds all {len(exported['state_dict'])} keys of this MMPretrain backbone:")
    print({**exported["meta"]["backbone"], "init_cfg": loading})
