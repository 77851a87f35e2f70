"""`mmcanon align` on EU-Moths: time, memory, recovery of known turns, and growth with ten times as many images.

Usage: python benchmarks/align.py data/eu-moths/images
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from rich import box, print
from rich.table import Table

from mmcanon.canon import poses_of, read_poses
from mmcanon.files import image_files, read_image
from mmcanon.geometry import Pose, disc

SIDE = 224
WITHIN_DEGREES = 20


def align(source: Path, out: Path, options: list[str]) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak gigabytes of the command."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "mmcanon", "align", source, "--out", out, *options]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"mmcanon align failed on {source}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e9


def write_masked(photos: list[Path], turns: Pose, folder: Path) -> Path:
    """Turned and shrunk in one resampling, with black corners, so that nothing but the subject shows the turn."""
    folder.mkdir()
    for number, photo in enumerate(photos):
        image = read_image(photo)
        warp = (Pose(scale=SIDE / min(image.shape[:2])) @ turns[number]).as_warp(image.shape[:2], (SIDE, SIDE))
        masked = warp.warp_image(image, padding_mode="edge") * disc((SIDE, SIDE))[..., None]
        Image.fromarray(np.rint(masked).astype(np.uint8)).save(folder / f"{number:06}.jpg", quality=95)
    return folder


def write_repeated(photos: list[Path], times: int, folder: Path) -> Path:
    folder.mkdir()
    for number, photo in enumerate(photos * times):
        shutil.copyfile(photo, folder / f"{number:07}{photo.suffix}")
    return folder


def print_recovery(originals: Path, copy: Path, turns: Pose, is_turned: torch.Tensor) -> None:
    """The common angle comes from the images that were not turned, so it is not fitted to those that count."""
    first, second = (poses_of(read_poses(out / "poses.csv")) for out in (originals, copy))
    error = second @ turns.inverse() @ first.inverse()
    common = Pose(math.atan2(error.angle[~is_turned].sin().sum(), error.angle[~is_turned].cos().sum()))
    hits = ((error @ common.inverse()).degrees.abs() <= WITHIN_DEGREES).float()
    print(f"Within {WITHIN_DEGREES} degrees of the originals' poses, less a common {common.degrees:.1f} degrees:")
    print(f"  {hits[is_turned].mean():.1%} of the {is_turned.sum()} turned images")
    print(f"  {hits[~is_turned].mean():.1%} of the {(~is_turned).sum()} others")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to mmcanon align.")
    parser.add_argument("images", type=Path)
    parser.add_argument(
        "--times", type=int, default=10, help="how much larger the large folder is; 0 skips the test of growth"
    )
    arguments, options = parser.parse_known_args()
    photos, random = image_files(arguments.images), np.random.default_rng(0)
    count = len(photos)
    is_turned = torch.from_numpy(random.permutation(count) < count // 3)
    turns = Pose.from_degrees(random.uniform(-180, 180, count) * is_turned.numpy())

    table = Table("Folder", "Images", "Wall (s)", "CPU (s)", "Peak (GB)", "Wall / first", box=box.SIMPLE)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        folders = {
            **({"as it is": arguments.images} if arguments.times else {}),
            "masked": write_masked(photos, Pose(torch.zeros(count)), work / "originals"),
            "a third turned": write_masked(photos, turns, work / "copy"),
        }
        if arguments.times:
            folders["repeated"] = write_repeated(photos, arguments.times, work / "large")
        costs = {
            name: align(folder, work / name, ["--seed", str(seed), *options])
            for seed, (name, folder) in enumerate(folders.items())
        }
        for name, (wall, cpu, peak) in costs.items():
            figures = f"{wall:.0f}", f"{cpu:.0f}", f"{peak:.2f}", f"{wall / next(iter(costs.values()))[0]:.2f}x"
            table.add_row(name, f"{len(read_poses(work / name / 'poses.csv')):,}", *figures)
        print(table)
        for name in folders:
            print(f"{name}:", json.loads((work / name / "align.json").read_bytes())["verdict"])
        print_recovery(work / "masked", work / "a third turned", turns, is_turned)


if __name__ == "__main__":
    main()
