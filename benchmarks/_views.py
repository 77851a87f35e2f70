"""What the benchmarks of label-free training share."""

from pathlib import Path

import numpy as np
import torch

from mmcanon.align import Settings, batches, new_scorer
from mmcanon.canon import Canonicalizer, fit_scorer
from mmcanon.files import read_image, read_lines
from mmcanon.geometry import Pose

VIEW_SIZE = 96


def moths(root: Path, folds: set[int]) -> list[np.ndarray]:
    names = [line.text.split(maxsplit=1)[1] for line in read_lines(root / "images.txt")]
    pairs = zip(names, np.loadtxt(root / "tr_ID.txt"), strict=True)
    return [read_image(root / "images" / name) for name, fold in pairs if fold in folds]


def views_of(images: list[np.ndarray], degrees: np.ndarray | float = 0, zoom: float = 1) -> np.ndarray:
    """Each image posed and shrunk in one resampling, black where that leaves its frame."""
    views = []
    for image, turn in zip(images, np.broadcast_to(degrees, len(images)).tolist(), strict=True):
        pose = Pose.from_degrees(turn, zoom * VIEW_SIZE / min(image.shape[:2]))
        views.append(pose.as_warp(image.shape[:2], (VIEW_SIZE, VIEW_SIZE)).warp_image(image))
    return np.stack(views)


def trained(
    path: Path, views: np.ndarray, seed: int = 0, epochs: int | None = None, **settings: object
) -> Canonicalizer:
    """The canonicalizer that `mmcanon align` would train on these views, kept at `path` for the next run."""
    if not path.exists():
        scorer = new_scorer(Settings(path, seed=seed, **settings))
        fit_scorer(scorer, views, seed=seed, epochs=epochs).canonicalizer.save(path)
    return Canonicalizer.load(path)


def poses_in(canonicalizer: Canonicalizer, views: np.ndarray) -> Pose:
    return canonicalizer.estimate_all(batches(views)).pose


def share_within(degrees: float, gaps: Pose, common_angle: bool = False) -> float:
    """The percentage of these turns that are small, if asked once the best common angle is taken out."""
    offsets = Pose.from_degrees(torch.arange(360 if common_angle else 1)[:, None])
    return 100 * ((offsets @ gaps).degrees.abs() <= degrees).float().mean(dim=1).max().item()
