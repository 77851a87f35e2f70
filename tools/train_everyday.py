#!/usr/bin/env python
"""Train the ready-made 'everyday' canonicalizer on a folder of upright photos, and on pages that it draws."""

import argparse
from pathlib import Path

import numpy as np
import torch

from mmcanon.canon import SceneScorer, fit_scorer
from mmcanon.files import image_files
from mmcanon.practice import write_pages

DRAWN_PAGES = 350

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path)
parser.add_argument("--pages", type=Path, help="a folder of your own upright pages, to learn from as well")
parser.add_argument("--out", type=Path, default=Path("everyday.safetensors"))
parser.add_argument("--cache", type=Path, default=Path("work_dirs/everyday"), help="for drawn pages and features")
parser.add_argument("--bfloat16", action="store_true", help="run the backbone faster, on a CPU that supports it")
arguments = parser.parse_args()

photos = image_files(arguments.photos)
write_pages(arguments.cache / "pages", np.random.default_rng(0), DRAWN_PAGES, photos)
images = [*photos, *image_files(arguments.cache / "pages"), *(image_files(arguments.pages) if arguments.pages else [])]

torch.manual_seed(0)
scorer = SceneScorer(reads_pages=True, reads_lines=True)
with torch.autocast("cpu", torch.bfloat16, arguments.bfloat16):
    fit = fit_scorer(scorer, images, cache=arguments.cache, pages=range(len(photos), len(images)))
fit.canonicalizer.save(arguments.out)
print(f"Wrote {arguments.out}")
