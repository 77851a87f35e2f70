"""`mmcanon align` on real photos, scored against their labels.

The data folder holds `bees/` (`images/` and `angles.csv`), `birds/` (the photos, and `truth.csv` with each bird's
box) and `everyday/` (upright photos in `train/` and `val/`).
"""

import argparse
import json
from pathlib import Path

import numpy as np
from _views import share_within
from align import align
from PIL import Image

from mmcanon.canon import poses_of, read_poses, write_poses
from mmcanon.files import read_csv
from mmcanon.geometry import Pose

RUNS = {
    "bees": ("bees/images", ""),
    "bees-anchors": ("bees/images", "--anchors {out}/anchors.csv"),
    "bees-polar": ("bees/images", "--scorer polar"),
    "birds": ("birds", "--centre"),  # the angles are the same without --centre
    "everyday": ("everyday", ""),
    "everyday-subject": ("everyday/val", "--upright subject"),
}


def score_bees(data: Path, paths: list[str], poses: Pose) -> str:
    headings = {row.path: row.degrees for row in read_poses(data / "bees/angles.csv")}
    gaps = poses @ Pose.from_degrees([headings[path] for path in paths]).inverse()
    return f"{share_within(20, gaps):.1f}% within 20°, {share_within(20, gaps, True):.1f}% up to one angle"


def score_birds(data: Path, paths: list[str], poses: Pose) -> str:
    truth = {row.text("path"): row for row in read_csv(data / "birds/truth.csv", ["path"])}
    inside, as_taken = [], []
    for index, path in enumerate(paths):
        with Image.open(data / "birds" / path) as photo:
            middle, size = (np.array([photo.size]) - 1) / 2, photo.size[::-1]
        box = np.array([truth[path].number(name) for name in ("x1", "y1", "x2", "y2")])
        for hits, point in ((inside, poses[index].warp_points(middle, size)[0]), (as_taken, middle[0])):
            hits.append((box[:2] <= point).all() and (point <= box[2:]).all())
    return (
        f"{score_upright(data, paths, poses)}; centre in the box for {np.mean(inside):.1%} (as taken, "
        f"{np.mean(as_taken):.1%})"
    )


def score_upright(data: Path, paths: list[str], poses: Pose) -> str:
    return f"{100 - share_within(45, poses):.1f}% turned by more than 45°"


def write_anchors(data: Path, file: Path) -> None:
    rows = read_poses(data / "bees/angles.csv")
    picks = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))[:16]]
    write_poses(file, [row.path for row in picks], poses_of(picks))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", nargs="+", default=list(RUNS), choices=list(RUNS))
    parser.add_argument("--out", type=Path, default=Path("work_dirs/real_photos"))
    arguments = parser.parse_args()
    write_anchors(arguments.data, arguments.out / "anchors.csv")
    for name in arguments.runs:
        (source, options), out = RUNS[name], arguments.out / name
        flags = [word.format(out=arguments.out) for word in options.split()]
        wall, _, peak = align(arguments.data / source, out, ["--overwrite", *flags])
        found, record = read_poses(out / "poses.csv"), json.loads((out / "align.json").read_bytes())
        score = {"bees": score_bees, "birds": score_birds, "everyday": score_upright}[name.partition("-")[0]]
        figures = score(arguments.data, [row.path for row in found], poses_of(found))
        print(
            f"{name}: {figures}; {wall:.0f} s, {peak:.1f} GB; {record.get('upright')}; {record['verdict']}", flush=True
        )
