"""Time and memory of `mmcanon predict` on a large gallery of made-up pictures: at first, again, and with new files.

python benchmarks/reid_search.py reid/resnet18_market1501_fast work_dirs/resnet18_market1501_fast/epoch_5.pth
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("config")
parser.add_argument("checkpoint")
parser.add_argument("--gallery", type=int, default=20_000, help="how many images it has")
parser.add_argument("--queries", type=int, default=100)
arguments = parser.parse_args()
random = np.random.default_rng(0)


def draw(folder: Path, count: int) -> None:
    """Patches of colour at Market-1501's size."""
    folder.mkdir(parents=True)
    for number in range(count):
        patches = Image.fromarray(random.integers(256, size=(8, 4, 3), dtype=np.uint8))
        patches.resize((64, 128)).save(folder / f"{number}.jpg")


def search(name: str, root: Path) -> None:
    command = [sys.executable, "-m", "mmcanon", "predict", arguments.config, arguments.checkpoint, root / "queries"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    said = subprocess.check_output([*command, "--gallery", root / "gallery", "--out", root / "found"], text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    peak = after.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    computed = next(line for line in said.splitlines() if line.startswith("Computed"))
    print(f"{name:<15}{cpu:7.1f} s CPU{peak:6.2f} GB peak so far   {computed}", flush=True)


with tempfile.TemporaryDirectory() as temporary:
    root = Path(temporary)
    draw(root / "queries", arguments.queries)
    draw(root / "gallery", arguments.gallery)
    search("first search", root)
    search("second search", root)
    draw(root / "gallery/new", 100)
    search("100 new files", root)
    print(f"The features take {(root / 'found/features.safetensors').stat().st_size / 1e6:.0f} MB on disk")
