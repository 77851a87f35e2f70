"""How fast a large photo and a large file of points are read, beside the plain library calls."""

import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from _side_by_side import print_ratios
from mmengine.dataset import Compose
from mmengine.registry import init_default_scope
from PIL import Image

from mmcanon.files import read_heads
from mmcanon.mm.config import load_config

POINTS = 1_000_000


def write_photo(path: Path) -> None:
    """24 megapixels with detail at every scale, and a sensor's grain."""
    random, levels = np.random.default_rng(0), np.full((4000, 6000, 3), 128, np.float32)
    for cell, strength in ((256, 40), (32, 20), (4, 8), (1, 3)):
        noise = random.standard_normal((4000 // cell, 6000 // cell, 3), np.float32)
        levels += strength * cv2.resize(noise, (6000, 4000), interpolation=cv2.INTER_CUBIC)
    Image.fromarray(levels.clip(0, 255).astype(np.uint8)).save(path, quality=90)


def compare_photo(path: Path) -> None:
    init_default_scope("mmpretrain")
    steps = load_config("canon/folder_boot").val_dataloader.dataset.pipeline
    ours, stock = Compose(steps), Compose([{"type": "LoadImageFromFile"}, *steps[1:]])
    contenders = {
        "canon/folder_boot's validation pipeline": lambda: ours({"img_path": str(path)}),
        "The same with LoadImageFromFile": lambda: stock({"img_path": str(path)}),
        "cv2.imread and cv2.resize": lambda: cv2.resize(cv2.imread(path), (192, 128), interpolation=cv2.INTER_AREA),
        "Pillow's open and resize": lambda: Image.open(path).resize((192, 128), Image.Resampling.BILINEAR),
    }
    print_ratios(f"A JPEG of 24 megapixels and {path.stat().st_size / 1e6:.1f} MB", contenders, 7, time.process_time)


def compare_points(path: Path, separator: str, header: str) -> None:
    np.savetxt(
        path, np.random.default_rng(0).uniform(2, 4000, (POINTS, 2)), "%.2f", separator, header=header, comments=""
    )
    contenders = {
        "np.loadtxt": lambda: np.loadtxt(path, delimiter=separator, skiprows=1 if header else 0),
        "read_heads": lambda: read_heads(path),
    }
    print_ratios(f"{POINTS:,} points in {path.name}", contenders, 5, time.process_time)


if __name__ == "__main__":
    cv2.setNumThreads(0)
    with tempfile.TemporaryDirectory() as folder:
        write_photo(photo := Path(folder, "photo.jpg"))
        compare_photo(photo)
        compare_points(Path(folder, "bare.txt"), " ", "")
        compare_points(Path(folder, "headed.csv"), ",", "x,y")
