#!/usr/bin/env python
"""Train the ready-made 'everyday' canonicalizer on a folder of upright photos."""

import argparse
from pathlib import Path

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from mmcanon.canon import Canonicalizer, SceneScorer, fit_scene_scorer
from mmcanon.files import image_files

LEAVE_ALONE = 5.0  # chosen by three-fold cross-validation on the training photos

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path)
parser.add_argument("--out", type=Path, default=Path("everyday.safetensors"))
parser.add_argument("--cache", type=Path, default=Path("work_dirs/everyday"), help="for the backbone's features")
parser.add_argument("--bfloat16", action="store_true", help="run the backbone faster, on a CPU that supports it")
arguments = parser.parse_args()

torch.manual_seed(0)
scorer = SceneScorer().eval()
with torch.autocast("cpu", torch.bfloat16, arguments.bfloat16):
    fit_scene_scorer(scorer, image_files(arguments.photos), cache=arguments.cache)
black = -torch.tensor(IMAGENET_DEFAULT_MEAN) / torch.tensor(IMAGENET_DEFAULT_STD)
Canonicalizer(scorer, fill=black, turns=4, leave_alone=LEAVE_ALONE).save(arguments.out)
print(f"Wrote {arguments.out}")
