"""Does label-free bootstrapping find poses that were injected into EU-Moths? Each run has its own seed."""

import argparse
from pathlib import Path

import numpy as np
from _views import moths, poses_in, share_within, trained, views_of

from mmcanon.canon import Canonicalizer
from mmcanon.geometry import Pose


def original_poses(images: list[np.ndarray], turned_share: float, seed: int, out: Path) -> Pose:
    """Turn a share of the images, train on the result, and take the known turns out of the poses found."""
    random = np.random.default_rng(seed)
    degrees = random.uniform(-180, 180, len(images)) * (random.random(len(images)) < turned_share)
    views = views_of(images, degrees)
    canonicalizer = trained(out / f"turned_{turned_share:g}_seed{seed}.safetensors", views, seed=seed)
    return Pose.from_degrees(-degrees) @ poses_in(canonicalizer, views)


def report_turns(images: list[np.ndarray], out: Path, unmatched: Path | None) -> None:
    """Runs that start from the same matches could agree on anything, so they are also held against outside views."""
    references = {"the run on unturned images": original_poses(images, 0, 0, out), "the photographers' upright": Pose()}
    if unmatched is not None:
        references[unmatched.name] = poses_in(Canonicalizer.load(unmatched), views_of(images))
    print("Within 20 degrees of each reference; in brackets, up to one common angle")
    print("Turned at random", *references, sep=" | ")
    for seed, share in enumerate((0, 0.6, 1), start=1):
        found = original_poses(images, share, seed, out)
        gaps = [found @ reference.inverse() for reference in references.values()]
        cells = [f"{share_within(20, gap):.1f}% ({share_within(20, gap, True):.1f}%)" for gap in gaps]
        print(f"{share:.0%}", *cells, sep=" | ", flush=True)


def report_zoom(training: list[np.ndarray], test: list[np.ndarray], out: Path) -> None:
    canonicalizer = trained(out / "scale.safetensors", views_of(training), scale=True)
    near, plain, far = (poses_in(canonicalizer, views_of(test, zoom=zoom)) for zoom in (1.25, 1, 0.8))
    print("Zooming out by 1.25 | Median factor | Median error")
    for name, before, after in (("from a crop, with no edge in view", near, plain), ("onto black", plain, far)):
        factors = before.scale / after.scale
        print(f"{name} | {factors.median():.3f} | {(factors / 1.25 - 1).abs().median():.1%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-root", type=Path, default=Path("data/eu-moths"))
    parser.add_argument("--out", type=Path, default=Path("work_dirs/pose_recovery"))
    parser.add_argument("--unmatched", type=Path, metavar="FILE", help="a canonicalizer trained without matching")
    arguments = parser.parse_args()
    training_images = moths(arguments.data_root, {1, 2, 3})
    report_turns(training_images, arguments.out, arguments.unmatched)
    report_zoom(training_images, moths(arguments.data_root, {0}), arguments.out)
