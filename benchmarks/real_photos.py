"""`mmcanon align` on real photos: its choice of upright and its verdict, beside the truth.

The data folder holds `bees/` (`images/`, `angles.csv`), `birds/` (`val/`, and `truth.csv` with each bird's box),
`everyday/val`, `koi/` (`video.mp4`, `tracks.txt`) and `leaves/` (with `axes.csv`). Where there are no labelled poses,
look at the run's report.
"""

import argparse
import json
import shutil
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from _views import share_within
from PIL import Image

from mmcanon.canon import poses_of, read_poses, write_poses
from mmcanon.cli import main
from mmcanon.files import image_files, read_csv
from mmcanon.geometry import Pose


def sideways_birds(data: Path, folder: Path) -> None:
    """Four in five lie on their side. Each file is named for its turn."""
    for number, file in enumerate(image_files(data / "birds/val")):
        degrees = (0, 90, -90, 90, -90)[number % 5]
        Image.open(file).convert("RGB").rotate(degrees, expand=True).save(
            folder / f"{number}_{degrees}.jpg", quality=95
        )


def three_birds(data: Path, folder: Path) -> None:
    for file in image_files(data / "birds/val")[::150]:
        shutil.copy(file, folder)


def patches(data: Path, folder: Path) -> None:
    """Small pieces of all kinds of photos, turned at random, which have no pose in common."""
    random = np.random.default_rng(0)
    for number, file in enumerate(image_files(data / "everyday/val")[:200]):
        photo = Image.open(file).convert("RGB").rotate(random.uniform(0, 360), Image.Resampling.BICUBIC)
        middle = np.tile(photo.size, 2) * [3, 3, 5, 5] / 8
        photo.resize((168, 168), box=tuple(middle)).save(folder / f"{number}.jpg", quality=95)


def koi_crops(data: Path, folder: Path) -> None:
    boxes = np.random.default_rng(1).permutation(np.loadtxt(data / "koi/tracks.txt", delimiter=","))[:300]
    video = cv2.VideoCapture(str(data / "koi/video.mp4"))
    for number in range(1, int(boxes[:, 0].max()) + 1):
        frame = video.read()[1]
        for track, x, y, width, height in boxes[boxes[:, 0] == number, 1:6]:
            side = round(0.9 * np.hypot(width, height))
            crop = cv2.getRectSubPix(frame, (side, side), (x + width / 2, y + height / 2))
            cv2.imwrite(str(folder / f"{number}_{track:.0f}.jpg"), crop)


def score_bees(data: Path, paths: list[str], poses: Pose) -> str:
    headings = {row.path: row.degrees for row in read_poses(data / "bees/angles.csv")}
    gaps = poses @ Pose.from_degrees([headings[path] for path in paths]).inverse()
    return f"{share_within(20, gaps):.1f}% within 20°, {share_within(20, gaps, True):.1f}% up to one angle"


def score_leaves(data: Path, paths: list[str], poses: Pose) -> str:
    """An axis holds up to half a turn, so the angles are doubled."""
    axes = {row.text("path"): row.number("axis") for row in read_csv(data / "leaves/axes.csv", ["path", "axis"])}
    gaps = poses.degrees[[paths.index(f"images/{path}") for path in axes]] - torch.tensor(list(axes.values()))
    return f"{share_within(40, Pose.from_degrees(2 * gaps), True):.1f}% of {len(axes)} within 20° of the best axis"


def score_upright(data: Path, paths: list[str], poses: Pose) -> str:
    return f"{100 - share_within(45, poses):.1f}% turned by more than 45°"


def score_sideways(data: Path, paths: list[str], poses: Pose) -> str:
    truth = Pose.from_degrees([int(Path(path).stem.partition("_")[2]) for path in paths])
    return f"{share_within(45, poses @ truth.inverse()):.1f}% at the right quarter turn"


def score_centres(data: Path, paths: list[str], poses: Pose) -> str:
    truth = {row.text("path"): row for row in read_csv(data / "birds/truth.csv", ["path"])}
    inside, as_taken = [], []
    for index, path in enumerate(paths):
        with Image.open(data / "birds/val" / path) as photo:
            middle, size = (np.array([photo.size]) - 1) / 2, photo.size[::-1]
        box = np.array([truth[f"val/{path}"].number(name) for name in ("x1", "y1", "x2", "y2")])
        for hits, point in ((inside, poses[index].warp_points(middle, size)[0]), (as_taken, middle[0])):
            hits.append((box[:2] <= point).all() and (point <= box[2:]).all())
    centres = f"centre in the box for {np.mean(inside):.1%} (as taken, {np.mean(as_taken):.1%})"
    return f"{score_upright(data, paths, poses)}; {centres}"


def write_anchors(data: Path, file: Path) -> None:
    rows = read_poses(data / "bees/angles.csv")
    picks = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))[:16]]
    write_poses(file, [row.path for row in picks], poses_of(picks))


# The folder or what makes it, the options, and the score.
RUNS = {
    "bees": ("bees/images", "", score_bees),
    "bees-anchors": ("bees/images", "--anchors {out}/anchors.csv", score_bees),
    "bees-polar": ("bees/images", "--scorer polar", score_bees),
    "leaves": ("leaves", "--write-images", score_leaves),
    "koi": (koi_crops, "", None),
    "birds": ("birds/val", "--centre", score_centres),  # the angles are the same without --centre
    "sideways": (sideways_birds, "", score_sideways),
    "three": (three_birds, "", score_upright),
    "everyday": ("everyday/val", "", score_upright),
    "patches": (patches, "", None),
    "patches-subject": (patches, "--upright subject", None),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", nargs="+", default=list(RUNS), choices=list(RUNS))
    parser.add_argument("--out", type=Path, default=Path("work_dirs/real_photos"))
    arguments = parser.parse_args()
    write_anchors(arguments.data, arguments.out / "anchors.csv")
    for name in arguments.runs:
        (source, options, score), out = RUNS[name], arguments.out / name
        folder = arguments.data / source if isinstance(source, str) else arguments.out / f"{name}-images"
        if callable(source):
            folder.mkdir(exist_ok=True)
            source(arguments.data, folder)
        flags, start = [word.format(out=arguments.out) for word in options.split()], time.perf_counter()
        status = main(["align", str(folder), "--out", str(out), "--overwrite", *flags])
        print(f"== {name}: exit status {status} after {time.perf_counter() - start:.0f} s", flush=True)
        if (out / "poses.csv").exists():
            found, record = read_poses(out / "poses.csv"), json.loads((out / "align.json").read_bytes())
            figures = score(arguments.data, [row.path for row in found], poses_of(found)) if score else "no labels"
            print(f"== {record['upright']}; found: {record['verdict']['found']}; {figures}", flush=True)
