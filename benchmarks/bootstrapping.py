"""Do bootstrap rounds pay? Train `canon/folder_boot` with and without them, on sets of which a known share is turned.

Bees are first set upright by their labelled headings. Moths have none, so they count as upright as they were published.
The recipe "paper" has the paper's prior and no augmentation, and the rounds "paper" re-align 1% every 5 epochs.
"late" rounds are those of the config, and "early" ones are the same after every epoch.
"""

import argparse
import csv
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from _runs import kept, print_table, require_same_settings, trained
from mmengine.config import Config
from PIL import Image

import mmcanon
from mmcanon.files import read_image, write_image
from mmcanon.geometry import Pose
from mmcanon.mm.config import TrainFlags, load_config
from mmcanon.mm.datasets import EUMoths

SIDE = 128
RECIPES = ("paper", "ours")
ROUNDS = ("none", "paper", "early", "late")


class Photo(NamedTuple):
    path: Path
    label: str
    degrees: float  # how it is turned in its file


def bees() -> tuple[list[Photo], list[Photo]]:
    with (arguments.data / "bees/angles.csv").open() as file:
        photos = [
            Photo(arguments.data / "bees/images" / row["path"], "bee", float(row["angle"]))
            for row in csv.DictReader(file)
        ]
    return (photos[:700], photos[700:900]) if arguments.tune else (photos[:900], photos[900:])


def moths() -> list[list[Photo]]:
    folds = dict(fold=1, exclude_fold=0) if arguments.tune else dict(fold=0)
    splits = (EUMoths(data_root=str(arguments.data / "eu-moths"), split=split, **folds) for split in ("train", "test"))
    infos = ([split.get_data_info(index) for index in range(len(split))] for split in splits)
    return [[Photo(Path(info["img_path"]), str(info["gt_label"]), 0) for info in split] for split in infos]


def posed(photo: Photo, degrees: float) -> np.ndarray:
    """The middle square, with the subject turned this far from upright."""
    image = read_image(photo.path)
    turn = Pose.from_degrees(degrees - photo.degrees, SIDE / min(image.shape[:2]))
    return turn.as_warp(image.shape[:2], (SIDE, SIDE)).warp_image(image, "reflect")


def training_folder(name: str, photos: list[Photo], share: float, seed: int) -> Path:
    folder, random = arguments.out / "images" / f"{name}_{share}_seed{seed}", np.random.default_rng(seed)
    turns = random.uniform(0, 360, len(photos)) * (random.permutation(len(photos)) < share * len(photos))
    for number, (photo, turn) in enumerate(zip(photos, turns, strict=True)):
        if not (path := folder / photo.label / f"{number}.png").exists():
            write_image(path, Image.fromarray(posed(photo, turn)))
    return folder


def config_of(name: str, recipe: str, rounds: str, folder: Path) -> Config:
    config = load_config("canon/folder_boot", flags=TrainFlags(arguments.epochs, size=64, amp=arguments.amp))
    if recipe == "paper":  # -log p(identity), on images that are neither zoomed, shifted, mirrored nor recoloured
        config.train_dataloader.dataset.pipeline = config.test_dataloader.dataset.pipeline
        config.model.canonicalizer.update(prior=None, turned_copies=0)
        config.model.canonicalizer.scorer.augment = False
    if rounds == "early":
        config.custom_hooks[0].update(interval=1, schedule=[])
    elif rounds != "late":
        config.custom_hooks = [dict(type="mmcanon.BootstrapHook")] if rounds == "paper" else []
    config.model.frozen_classifier = name == "bees"  # which have no classes
    config.train_dataloader.dataset = dict(
        type="CustomDataset", data_root=str(folder), pipeline=config.train_dataloader.dataset.pipeline
    )
    config.val_dataloader = config.val_cfg = config.val_evaluator = None
    return config


def measure(checkpoint: str, photos: list[Photo]) -> list[float]:
    """Each test image is turned at random."""
    turns = np.random.default_rng(0).uniform(0, 360, len(photos))
    results = mmcanon.load(checkpoint).predict(map(posed, photos, turns))
    errors = Pose.cat([result.pose for result in results]) @ Pose.from_degrees(turns.tolist()).inverse()
    right = [result.label == photo.label for result, photo in zip(results, photos, strict=True)]
    return [100 * float(np.mean(hits)) for hits in (errors.degrees.abs().numpy() <= 20, right)]


def figures_of(name: str, share: float, recipe: str, rounds: str, seed: int) -> list[float]:
    folder = arguments.out / f"{name}_{share}_{arguments.epochs}e_{recipe}_{rounds}_seed{seed}"

    def run() -> list[float]:
        train, test = {"bees": bees, "moths": moths}[name]()
        config = config_of(name, recipe, rounds, training_folder(name, train, share, seed))
        return measure(trained(config, folder, seed), test)

    return kept(folder / "figures.json", run)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds bees/ and eu-moths/")
    parser.add_argument("--sets", nargs="+", default=["bees", "moths"], choices=["bees", "moths"])
    parser.add_argument("--turned", type=float, nargs="+", default=[0.5, 0.0], metavar="SHARE")
    parser.add_argument("--recipes", nargs="+", default=RECIPES, choices=RECIPES)
    parser.add_argument("--rounds", nargs="+", default=["none", "early", "late"], choices=ROUNDS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, default=14)
    parser.add_argument("--amp", action="store_true")
    parser.add_argument("--tune", action="store_true", help="test on a part of the training images")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/bootstrapping"))
    arguments = parser.parse_args()
    require_same_settings(arguments, "data", "amp")
    arguments.out /= "tune" if arguments.tune else "test"
    rows = []
    for name, share, *method in itertools.product(
        arguments.sets, arguments.turned, arguments.recipes, arguments.rounds
    ):
        aligned, top1 = np.transpose([figures_of(name, share, *method, seed) for seed in arguments.seeds])
        by_seed = ", ".join(f"{figure:.1f}" for figure in aligned)
        rows.append([name, f"{share:.0%}", *method, aligned.mean(), by_seed, top1.mean() if name == "moths" else ""])
    print_table(["Set", "Turned", "Recipe", "Rounds", "Within 20°", "By seed", "Top-1"], rows)
