"""Copy EU-Moths into three re-identification layouts, with species as identities. Half are never trained on.

python benchmarks/eumoths_reid.py data/eu-moths data/moths-reid
"""

import argparse
import shutil
from collections import Counter
from pathlib import Path

import numpy as np

from mmcanon.files import class_folders

QUERIES = 2  # of each unseen species
CAMERAS = 6  # made up, and dealt in turn
FEW = 4  # photos of each identity in the plain folders
JUNK = DISTRACTORS = 5  # unseen species that Market-1501's gallery holds under these labels


def market1501(number: int, frame: int, is_trained: bool) -> str:
    identity = -1 if number < JUNK else 0 if number < JUNK + DISTRACTORS else number
    folder = (
        "bounding_box_train" if is_trained else "query" if frame < QUERIES and identity > 0 else "bounding_box_test"
    )
    person = "-1" if identity < 0 else f"{identity:04d}"
    suffix = ".jpg.jpg" if frame % 5 == 1 else ".jpg"  # as some of the real names end
    return f"{folder}/{person}_c{frame % CAMERAS + 1}s1_{number * 100 + frame:06d}_00{suffix}"


def deepsportradar(number: int, frame: int, is_trained: bool) -> str:
    folder = "reid_training" if is_trained else "reid_test/query" if frame < QUERIES else "reid_test/gallery"
    return f"{folder}/{number}_0_{frame}.jpeg"


def folders(number: int, frame: int, is_trained: bool) -> str:
    return f"{'train' if is_trained else 'test'}/{number}/{frame}.jpg"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", type=Path)
parser.add_argument("out", type=Path, help="a new folder")
arguments = parser.parse_args()

species = list(class_folders(arguments.source / "images").values())
random, counts = np.random.default_rng(0), Counter()
arguments.out.mkdir(parents=True)
for number, index in enumerate(random.permutation(len(species))):
    for frame, image in enumerate(random.permutation(species[index])):
        for layout in (market1501, deepsportradar, *[folders] * (frame < FEW)):
            target = arguments.out / layout.__name__ / layout(number, frame, is_trained=number >= len(species) // 2)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(image, target)
            counts[target.parents[layout is folders]] += 1
for folder, count in sorted(counts.items()):
    print(f"{folder} holds {count} images")
