#!/usr/bin/env python
"""Train the ready-made 'everyday' canonicalizer on a folder of upright photos."""

import argparse
from pathlib import Path

import torch

from mmcanon.canon import SceneScorer, fit_scorer
from mmcanon.files import image_files

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path)
parser.add_argument("--out", type=Path, default=Path("everyday.safetensors"))
parser.add_argument("--cache", type=Path, default=Path("work_dirs/everyday"), help="for the backbone's features")
parser.add_argument("--bfloat16", action="store_true", help="run the backbone faster, on a CPU that supports it")
arguments = parser.parse_args()

torch.manual_seed(0)
with torch.autocast("cpu", torch.bfloat16, arguments.bfloat16):
    fit = fit_scorer(SceneScorer(), image_files(arguments.photos), cache=arguments.cache)
fit.canonicalizer.save(arguments.out)
print(f"Wrote {arguments.out}")
