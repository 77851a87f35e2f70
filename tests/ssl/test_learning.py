"""Both methods learn from real photos. The published test fold is not used."""

import runpy
import sys

import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from mmcanon.cli import main
from mmcanon.ssl import read_pretrained
from mmcanon.ssl.training import initial_model
from mmcanon.ssl.training._folders import labelled_images
from mmcanon.ssl.training._knn import NearestNeighbours
from mmcanon.ssl.training._loading import normalised
from tests.ssl.support import history
from tests.support import ROOT

SMALL = (
    "--backbone resnet18 --backbone-options layers=1,1,1,1 channels=32,64,64,128 zero_init_last=False "
    "--size 32 --hidden-dim 256 --head-batch-norm"
)
NOISE = 0.03  # two standard errors of an accuracy near 15% on 550 images
RECIPES = {
    "simclr": "--epochs 12 --lr 8 --temperature 0.2 --view-options min_scale=0.3 cj_strength=0.3",
    "dino": "--epochs 4 --lr 0.008 --temperature 0.04 --teacher-momentum 0.9 --output-dim 1024 "
    "--mobius-padding-mode edge --view-options n_local_views=0 cj_prob=0.3 random_gray_scale=0 solarization_prob=0",
}


@pytest.fixture(scope="module")
def moths(real_data, tmp_path_factory):
    root = tmp_path_factory.mktemp("moths") / "folders"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["", str(real_data / "eu-moths"), str(root), "--tuning"])
        runpy.run_path(str(ROOT / "benchmarks/eumoths_folders.py"))
    return root


@torch.no_grad()
def knn_accuracies(backbones, root):
    classes, *splits = labelled_images(root)
    resize = normalised(v2.Resize(37), v2.CenterCrop(32))
    train, test = ([(resize(Image.open(path)), label) for path, label in zip(*split, strict=True)] for split in splits)
    images, labels = torch.utils.data.default_collate(test)
    models = (
        NearestNeighbours(backbone.eval(), DataLoader(train, 256), len(classes), 20, len(train))
        for backbone in backbones
    )
    return [(model(images).argmax(dim=1) == labels).float().mean().item() for model in models]


@pytest.mark.parametrize("method", RECIPES)
def test_the_loss_falls_without_collapse_and_simclr_beats_untrained_features(method, moths, tmp_path):
    options = f"--method {method} {SMALL} {RECIPES[method]} --batch-size 32 --workers 0 --accelerator cpu"
    assert main(["pretrain", "--data", str(moths), "--work-dir", str(tmp_path), *options.split()]) == 0
    backbone, settings = read_pretrained(tmp_path)
    before, after = knn_accuracies([initial_model(settings).backbone, backbone], moths)
    losses, spreads = history(tmp_path, "loss"), history(tmp_path, "spread")
    print(f"kNN {before:.1%} -> {after:.1%}, losses {losses}, spreads {spreads}")
    assert losses[-1] < losses[0]
    assert min(spreads) > 0.2
    if method == "simclr":  # DINO's features need a longer run: see docs/ssl-results.md
        assert after - before > NOISE
