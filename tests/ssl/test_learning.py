"""The small preset learns from real photos, even when it is cut short. Only training images are used."""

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


@pytest.mark.parametrize("method", ["simclr", "dino"])
def test_two_epochs_beat_the_untrained_features(method, thumbnails, tmp_path):
    places = ["--data", str(thumbnails), "--work-dir", str(tmp_path)]
    assert main(["pretrain", "--method", method, "--epochs", "2", *places, *SHORT.split()]) == 0
    backbone, settings = read_pretrained(tmp_path)
    before, after = knn_accuracies([initial_model(settings).backbone, backbone], thumbnails)
    print(f"kNN {before:.1%} -> {after:.1%}")
    assert after - before > NOISE
    assert min(history(tmp_path, "spread")) > 0.5
