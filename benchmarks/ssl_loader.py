"""Images a second from a DataLoader over 500 x 375 JPEGs: Lightly's views beside the Möbius ones.

python benchmarks/ssl_loader.py FOLDER [--workers N]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from lightly.data import LightlyDataset
from lightly.transforms import DINOTransform, SimCLRTransform
from PIL import Image, ImageOps
from torch.utils.data import DataLoader

from mmcanon.files import image_files, read_image
from mmcanon.ssl import MobiusDINOTransform, MobiusSimCLRTransform

IMAGES = 16
BATCH_SIZE = 4
TURNS = 15

CONTESTS = {
    "SimCLR": {
        "Lightly": SimCLRTransform(),
        "MPD": MobiusSimCLRTransform(),
        "MPD-IB": MobiusSimCLRTransform(mobius_padding_mode="edge"),
    },
    "DINO": {
        "Lightly": DINOTransform(),
        "MPD": MobiusDINOTransform(),
        "MPD-IB": MobiusDINOTransform(mobius_padding_mode="edge"),
    },
}


def images_a_second(loader: DataLoader) -> float:
    """Without workers the clock is this process's CPU time, which leaves out waiting for a core."""
    clock = time.perf_counter if loader.num_workers else time.process_time
    start = clock()
    return sum(len(names) for _, _, names in loader) / (clock() - start)


def compare(title: str, transforms: dict, folder: str, workers: int) -> None:
    """The loaders take turns, an epoch each. A ratio is the median over turns, so that a busy spell hits both sides."""
    options = {"batch_size": BATCH_SIZE, "num_workers": workers, "persistent_workers": workers > 0}
    loaders = [DataLoader(LightlyDataset(folder, transform=transform), **options) for transform in transforms.values()]
    _warm_up, *turns = ([images_a_second(loader) for loader in loaders] for _ in range(TURNS + 1))
    print(title)
    for place, name in enumerate(transforms):
        rate = statistics.median(turn[place] for turn in turns)
        share = statistics.median(turn[place] / turn[0] for turn in turns)
        print(f"  {name:<14}{rate:7.1f} images/s{share:7.0%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="photos, which are copied at 500 x 375")
    parser.add_argument("--workers", type=int, default=0)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    np.random.seed(0)
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    with tempfile.TemporaryDirectory() as folder:
        for number, path in enumerate(image_files(arguments.folder)[:IMAGES]):
            ImageOps.fit(Image.fromarray(read_image(path)), (500, 375)).save(f"{folder}/{number}.jpg", quality=90)
        for title, transforms in CONTESTS.items():
            compare(title, transforms, folder, arguments.workers)


if __name__ == "__main__":
    main()
