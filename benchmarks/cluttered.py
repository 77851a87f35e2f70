"""Scorers on cluttered photos: moths pasted off centre onto street scenes, and square crops of those scenes.

Moths are set upright by the first canonicalizer that `pose_recovery.py` trains, so their upright is model-labelled.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from _views import moths, poses_in, share_within, trained, views_of

from mmcanon.canon import Canonicalizer
from mmcanon.files import image_files, read_image
from mmcanon.geometry import Pose, Warp

SIDE = 160
TRAINING, TESTING = 1700, 400


def street_crop(scenes: list[np.ndarray], degrees: float, random: np.random.Generator) -> np.ndarray:
    scene = scenes[random.integers(len(scenes))]
    side = int(min(scene.shape[:2]) * random.uniform(0.35, 1))
    top, left = (random.integers(length - side + 1) for length in scene.shape[:2])
    shrink = Pose.from_degrees(degrees, SIDE / side).as_warp((side, side), (SIDE, SIDE))
    return shrink.warp_image(scene[top : top + side, left : left + side], "reflect")


def cut_out(moth: np.ndarray) -> np.ndarray:
    """RGBA: the convex hull of the largest patch that differs from the picture's border."""
    border = np.median(np.concatenate([moth[0], moth[-1], moth[:, 0], moth[:, -1]]), axis=0)
    distance = np.linalg.norm(cv2.GaussianBlur(moth, (0, 0), 2) - border, axis=2).clip(0, 100).astype(np.uint8)
    patches = cv2.threshold(distance, 0, 255, cv2.THRESH_OTSU)[1]
    outline = max(cv2.findContours(patches, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)
    return np.dstack([moth, cv2.fillConvexPoly(np.zeros_like(distance), cv2.convexHull(outline), 255)])


def pasted(images: list, scenes: list, count: int, upright: Canonicalizer, random: np.random.Generator) -> list:
    """Upright moths, 40% to 60% as wide as the picture. Each scene is turned at random, so it gives no hint."""
    poses, pictures = poses_in(upright, views_of(images)), []
    for row in np.resize(random.permutation(len(images)), count):
        size, width = images[row].shape[:2], random.uniform(0.4, 0.6) * SIDE
        offset = random.uniform(0.15 * SIDE, (SIDE - 0.9 * width) / 2) * np.exp(1j * random.uniform(0, 2 * np.pi))
        place = (Pose(0, width / min(size)) @ poses[row].inverse()).as_warp(size, (SIDE, SIDE))
        moth = (Warp.crop((SIDE, SIDE), offset.imag, offset.real, (SIDE, SIDE)) @ place).warp_image(
            cut_out(images[row])
        )
        ground, cover = street_crop(scenes, random.uniform(0, 360), random), moth[..., 3:] / 255
        pictures.append((ground * (1 - cover) + moth[..., :3] * cover).astype(np.uint8))
    return pictures


def report(name: str, training: list, test: list, scorer: str, arguments: argparse.Namespace) -> None:
    path = arguments.out / f"{name}_{scorer}{arguments.epochs or ''}.safetensors"
    canonicalizer = trained(path, views_of(training), scorer=scorer, epochs=arguments.epochs)
    canonicalizer.mirror = not arguments.no_mirror
    degrees = np.random.default_rng(0).integers(1, 17, len(test)) * 360 / 17
    plain = poses_in(canonicalizer, views_of(test))
    found = Pose.from_degrees(-degrees) @ poses_in(canonicalizer, views_of(test, degrees))
    print(f"{name} | {scorer} | {share_within(10, found @ plain.inverse()):.1f}% | {share_within(20, found):.1f}%")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moths", type=Path, default=Path("data/eu-moths"))
    parser.add_argument("--streets", type=Path, default=Path("data/ShanghaiTech/part_B"))
    parser.add_argument("--upright", default="work_dirs/pose_recovery/turned_0_seed0.safetensors")
    parser.add_argument("--scorers", nargs="+", default=["pretrained"], choices=["pretrained", "polar"])
    parser.add_argument("--sets", nargs="+", default=["moths", "streets"], choices=["moths", "streets"])
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--no-mirror", action="store_true", help="do not score each test picture's mirror image too")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/cluttered"))
    arguments = parser.parse_args()
    sets: dict[str, list] = {"moths": [], "streets": []}
    for split, folds, count in (("train", {1, 2, 3}, TRAINING), ("test", {0}, TESTING)):
        folder, random = arguments.streets / f"{split}_data" / "images", np.random.default_rng(count)
        scenes = [cv2.pyrDown(read_image(path)) for path in image_files(folder)]
        upright = Canonicalizer.load(arguments.upright)
        sets["moths"].append(pasted(moths(arguments.moths, folds), scenes, count, upright, random))
        sets["streets"].append([street_crop(scenes, 0, random) for _ in range(count)])
    print("Pictures | Scorer | Follows a C17 turn to within 10 degrees | Finds upright to within 20, once turned")
    for name in arguments.sets:
        for scorer_name in arguments.scorers:
            report(name, *sets[name], scorer_name, arguments)
