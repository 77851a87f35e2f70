"""Whether the small preset learns from real photos when it is cut to two epochs. Only training images are used.

python benchmarks/ssl_learning.py data/imagenette/train

On 4,000 images, a gain of 1.5 points is two standard errors. A spread below 0.5 means that the features collapse.
"""

import argparse
import json
import tempfile
from pathlib import Path

import torch
from lightly.transforms.utils import IMAGENET_NORMALIZE
from PIL import Image
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from torch import nn
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from mmcanon.files import class_folders, read_image
from mmcanon.ssl import read_pretrained
from mmcanon.ssl.training import Run, initial_model, pretrain

SIZE = 24
SHORT = {"preset": "small", "epochs": 2, "size": SIZE, "backbone_options": {"channels": (32, 64, 64, 128)}}


def write_thumbnails(source: Path, target: Path) -> None:
    for name, paths in class_folders(source).items():
        (target / name).mkdir(parents=True)
        for path in paths:
            v2.Resize(2 * SIZE)(Image.fromarray(read_image(path))).save(target / name / f"{path.stem}.bmp")


@torch.no_grad()
def knn_accuracy(backbone: nn.Module, folder: Path) -> float:
    to_tensor = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(**IMAGENET_NORMALIZE)]
    dataset = ImageFolder(folder, v2.Compose([v2.Resize(SIZE), v2.CenterCrop(SIZE), *to_tensor]))
    features = backbone.eval()(torch.stack([image for image, _ in dataset]))
    return cross_val_score(KNeighborsClassifier(20, metric="cosine"), features, dataset.targets).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_thumbnails(arguments.data, thumbnails := Path(scratch, "thumbnails"))
        for method in ("simclr", "dino"):
            run = Run(folder=Path(scratch, method), accelerator="cpu", workers=0)
            pretrain(method, thumbnails, run, **SHORT)
            trained, settings = read_pretrained(run.folder)
            before, after = (
                knn_accuracy(network, thumbnails) for network in (initial_model(settings).backbone, trained)
            )
            spread = min(epoch["spread"] for epoch in json.loads((run.folder / "history.json").read_text())["epochs"])
            print(f"{method}: kNN {before:.1%} untrained and {after:.1%} trained; the least spread is {spread:.2f}")
