"""Why does the paper's `SteerableResNet` fail on a few hundred photos? Train a narrow one alone, in two ways.

The photos count as upright. A fifth of them is held out, and is also tested at random turns: on unturned photos, a
scorer can do well by reading the pixel grid.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import torch
from _runs import print_table
from PIL import Image, ImageOps
from torch import Tensor

from mmcanon.canon import Canonicalizer, SteerableResNet
from mmcanon.canon.scorers import normalise_for_scorer
from mmcanon.evaluation import percent
from mmcanon.files import class_folders, read_image
from mmcanon.geometry import Pose


def trained(images: Tensor, augment: bool, rate: float) -> Canonicalizer:
    """With the paper's loss, optimiser and schedule."""
    torch.manual_seed(0)
    canonicalizer = Canonicalizer(SteerableResNet(width=8, input_size=49, augment=augment))
    optimizer = torch.optim.AdamW(canonicalizer.parameters(), rate, weight_decay=1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, arguments.steps)
    for _ in range(arguments.steps):
        optimizer.zero_grad()
        canonicalizer.estimate(images[torch.randint(len(images), (16,))]).prior_loss.mean().backward()
        torch.nn.utils.clip_grad_norm_(canonicalizer.parameters(), 5)
        optimizer.step()
        schedule.step()
    return canonicalizer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="class folders")
    parser.add_argument("--steps", type=int, default=600)
    arguments = parser.parse_args()
    paths = sorted(itertools.chain(*class_folders(arguments.photos).values()))
    squares = np.stack([ImageOps.fit(Image.fromarray(read_image(path)), (96, 96)) for path in paths])
    images = normalise_for_scorer(torch.from_numpy(squares).permute(0, 3, 1, 2) / 255)
    is_held_out, rows = torch.arange(len(images)) % 5 == 0, []
    held_out = images[is_held_out]
    turns = Pose.from_degrees(np.random.default_rng(0).uniform(0, 360, len(held_out)))
    tests = (images[~is_held_out][::4], Pose()), (held_out, Pose()), (turns.warp_batch(held_out), turns)
    for augment, rate in ((False, 1e-3), (True, 1e-2)):
        canonicalizer = trained(images[~is_held_out], augment, rate)
        errors = [canonicalizer.estimate_all(views.split(32)).pose @ truth.inverse() for views, truth in tests]
        rows.append([augment, f"{rate:g}", *(percent(one.degrees.abs() <= 45) for one in errors)])
    print_table(["Augment", "Rate", "Training photos within 45°", "Held out", "Held out and turned"], rows)
