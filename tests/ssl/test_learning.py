"""The small preset learns from real photos, even when it is cut short. Only training images are used."""

import math

import pytest
import torch
from PIL import Image
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from mmcanon.cli import main
from mmcanon.ssl import read_pretrained
from mmcanon.ssl.training import initial_model
from mmcanon.ssl.training._loading import normalised
from tests.ssl.support import history

SIZE = 24
SHORT = f"--preset small --size {SIZE} --backbone-options channels=32,64,64,128 --workers 0 --accelerator cpu"
NOISE = 0.015  # two standard errors of an accuracy near 30% on 4,000 images


@pytest.fixture(scope="module")
def thumbnails(real_data, tmp_path_factory):
    root = tmp_path_factory.mktemp("thumbnails")
    for path in (real_data / "imagenette/train").glob("*/*"):
        (root / path.parent.name).mkdir(exist_ok=True)
        v2.Resize(2 * SIZE)(Image.open(path).convert("RGB")).save(root / path.parent.name / f"{path.stem}.bmp")
    return root


@torch.no_grad()
def knn_accuracies(backbones, root):
    dataset = ImageFolder(root, normalised(v2.Resize(SIZE), v2.CenterCrop(SIZE)))
    images = torch.stack([image for image, _ in dataset])
    voters = KNeighborsClassifier(20, metric="cosine")
    return [cross_val_score(voters, backbone.eval()(images), dataset.targets).mean() for backbone in backbones]


def two_epochs(method, data, work_dir):
    places = ["--data", str(data), "--work-dir", str(work_dir)]
    assert main(["pretrain", "--method", method, "--epochs", "2", *places, *SHORT.split()]) == 0
    return read_pretrained(work_dir)


def test_simclr_beats_untrained_features(thumbnails, tmp_path):
    backbone, settings = two_epochs("simclr", thumbnails, tmp_path)
    before, after = knn_accuracies([initial_model(settings).backbone, backbone], thumbnails)
    assert after - before > NOISE


def test_dinos_student_learns_its_teachers_targets_without_collapse(thumbnails, tmp_path):
    """Its kNN accuracy needs a longer run, which is in docs/ssl-results.md."""
    _, settings = two_epochs("dino", thumbnails, tmp_path)
    guessing = math.log(settings.output_dim)  # balanced targets keep a collapsed network's loss at this or above
    assert history(tmp_path, "loss")[-1] < guessing - 0.3
    assert min(history(tmp_path, "spread")) > 0.5
