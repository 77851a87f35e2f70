"""Pretraining runs that take a second."""

import json

import torch

from mmcanon.cli import main

TINY = {
    "simclr": "--backbone resnet18 --backbone-options channels=4,8,16,32 --lr 4",
    "dino": "--backbone vit_tiny_patch16_224 --backbone-options embed_dim=12 depth=2 patch_size=8 "
    "--view-options n_local_views=2 --lr 0.02",
}


def pretrain_arguments(method, data, work_dir, options=""):
    """Later options override earlier ones."""
    small = "--size 24 --hidden-dim 16 --output-dim 16 --batch-size 8 --epochs 3 --workers 0 --accelerator cpu"
    places = ["--data", str(data), "--work-dir", str(work_dir)]
    return ["pretrain", "--method", method, *places, *f"{small} {TINY[method]} {options}".split()]


def pretrain(method, data, work_dir, options=""):
    assert main(pretrain_arguments(method, data, work_dir, options)) == 0
    return work_dir


def probe_arguments(work_dir, data, out, options=""):
    places = [str(work_dir), "--data", str(data), "--out", str(out)]
    return ["probe", *places, *f"--workers 0 --accelerator cpu {options}".split()]


def probe(work_dir, data, out, options=""):
    assert main(probe_arguments(work_dir, data, out, options)) == 0
    return json.loads((out / "results.json").read_text())


def checkpoint(work_dir):
    return torch.load(work_dir / "last.ckpt", weights_only=True)


def history(work_dir, figure):
    return [epoch[figure] for epoch in json.loads((work_dir / "history.json").read_text())["epochs"]]


def refusal(arguments, capsys):
    """The one line that a mistake ends in."""
    capsys.readouterr()
    assert main(list(map(str, arguments))) == 2
    (line,) = capsys.readouterr().err.splitlines()
    return line
