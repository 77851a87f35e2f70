"""Train on EU-Moths with nothing, Möbius views, tilts and both, and test each model under both kinds of distortion.

What is done is kept in --out, so a second run only does what is missing.
"""

import argparse
import functools
from pathlib import Path

import numpy as np
import torch
from mmcv.cnn import fuse_conv_bn
from mmengine.config import Config

from mmcanon.evaluation import SUBSETS, PerspectiveRecipe, TiltRecipe
from mmcanon.mm.config import load_config
from mmcanon.mm.engine import build_runner
from mmcanon.mm.inference import ClassifierEvaluator

CONFIGS = {"Nothing": "", "Möbius": "_mpd", "Tilt": "_tilt", "Both": "_mpd_tilt"}
VIEWS, TILTS = PerspectiveRecipe(), TiltRecipe()
RECIPES = dict.fromkeys(SUBSETS, VIEWS) | dict.fromkeys(TILTS.conditions, TILTS)
FILLS = {"black": "constant", "edge": "edge"}
test_sets: dict[str, list] = {}


def quicken(backbone: torch.nn.Module) -> None:
    backbone.to(memory_format=torch.channels_last)
    if arguments.bfloat16:
        forward = torch.autocast("cuda" if torch.cuda.is_available() else "cpu", torch.bfloat16)(backbone.forward)
        backbone.forward = lambda images: tuple(features.float() for features in forward(images))


def trained(config: Config) -> ClassifierEvaluator:
    checkpoint = Path(config.work_dir, f"epoch_{config.train_cfg.max_epochs}.pth")
    if not checkpoint.exists():
        runner = build_runner(config)
        quicken(runner.model.backbone)
        runner.train()
    evaluator = ClassifierEvaluator(config, str(checkpoint))
    quicken(fuse_conv_bn(evaluator.model.backbone))
    return evaluator


def right_under(condition: str, evaluator: ClassifierEvaluator) -> np.ndarray:
    if condition not in test_sets:  # all models share one test pipeline
        batches = evaluator.distorted(RECIPES[condition], condition) if condition in RECIPES else evaluator.batches()
        test_sets[condition] = list(batches)
    hits = [evaluator.predict(images).scores.argmax(dim=1) == labels for images, labels in test_sets[condition]]
    return torch.cat(hits).numpy()


@functools.cache
def hits_of(method: str, seed: int) -> dict[str, np.ndarray]:
    """Which test images the model gets right, under each condition."""
    name = f"resnet18_eumoths{CONFIGS[method]}"
    stored = arguments.out / f"{name}_{arguments.epochs}e_seed{seed}" / "hits.npz"
    if not stored.exists():
        config = load_config(f"mobius/{name}", arguments.data_root)
        config.update(work_dir=str(stored.parent), log_level="WARNING", resume=True, randomness={"seed": seed})
        config.train_cfg.max_epochs = arguments.epochs
        config.train_cfg.val_begin = config.train_cfg.val_interval = arguments.epochs + 1
        evaluator = trained(config)
        np.savez(stored, **{condition: right_under(condition, evaluator) for condition in ("clean", *RECIPES)})
    return dict(np.load(stored))


def print_table(fill: str) -> None:
    columns = {
        "Clean": ["clean"],
        "Möbius views": [name for name, subset in SUBSETS.items() if subset.padding_mode == FILLS[fill]],
        **{f"Tilt {degrees:g}°": [f"{degrees:g}-{fill}"] for degrees in TILTS.degrees},
    }
    print(f"\n| Trained with ({fill} fill) | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for method in CONFIGS:
        runs = [hits_of(method, seed) for seed in arguments.seeds]
        cells = [np.mean([run[name] for run in runs for name in names]) for names in columns.values()]
        print(f"| {method} | {' | '.join(f'{100 * cell:.1f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-root", default="data/eu-moths")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/mobius_or_tilt"))
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--bfloat16", action="store_true", help="for the backbone, on a processor that has it")
    arguments = parser.parse_args()
    for fill in FILLS:
        print_table(fill)
