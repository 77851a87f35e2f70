"""Does the paper's `SteerableResNet` learn a pose on real photos, and at which prior weight?

This is the paper's recipe, shortened, with a ResNet-18 at 96 px in place of Swin-B. No test image is read.
"""

import argparse
from pathlib import Path

import torch
from mmengine.config import Config

from mmcanon.evaluation import evaluate, percent
from mmcanon.geometry import Pose
from mmcanon.mm.config import LOADERS, load_config
from mmcanon.mm.engine import build_runner
from mmcanon.mm.inference import ClassifierEvaluator


def config_of(dataset: dict, held_out: str, prior_weight: float, epochs: int) -> Config:
    config, fast = load_config("canon/swin_b_nabirds_boot"), load_config("canon/folder_boot")
    config.model.backbone, config.model.channels_last = fast.model.backbone, True
    config.model.head.in_channels, config.model.head.num_classes = 512, None
    config.model.canonicalizer.prior_weight = prior_weight
    config.train_cfg.update(max_epochs=epochs, val_begin=epochs + 1, val_interval=epochs + 1)
    for loader in LOADERS:
        config[loader].update(batch_size=16, num_workers=0)
        config[loader].dataset.update(dataset, split="train" if loader == "train_dataloader" else held_out)
        config[loader].dataset.pipeline[1].size = 96
    return config


def figures_of(config: Config, folder: Path) -> list[float]:
    config.update(work_dir=str(folder), resume=True)
    checkpoint = folder / f"epoch_{config.train_cfg.max_epochs}.pth"
    if not checkpoint.exists():
        build_runner(config).train()
    evaluator, turn = ClassifierEvaluator(config, str(checkpoint)), Pose.from_degrees(127)
    upright, turned = (evaluate(evaluator.predict, evaluator.turned(pose)) for pose in (Pose(), turn))
    follows = (turned.poses @ (turn @ upright.poses).inverse()).degrees.abs() <= 10
    hits = [upright.poses.degrees.abs() <= 20, upright.poses.degrees.abs() <= 45, follows]
    return [percent(hit) for hit in (*hits, torch.cat([one.correct for one in (upright, turned)]))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moths", default="data/eu-moths")
    parser.add_argument("--birds", default="data/birds/train", help="class folders, of which a fifth is held out")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/steerable"))
    arguments = parser.parse_args()
    sets = {
        "birds": (dict(type="mmcanon.ClassFolders", data_root=arguments.birds), "val", 8),
        "moths": (dict(type="mmcanon.EUMoths", data_root=arguments.moths, fold=1, exclude_fold=0), "test", 5),
    }
    rows = ["Photos | Prior weight | Within 20 | Within 45 | Follows a turn | Top-1"]
    for name, (dataset, held_out, epochs) in sets.items():
        for weight in (1, 100):
            figures = figures_of(config_of(dataset, held_out, weight, epochs), arguments.out / f"{name}_{weight}")
            rows.append(" | ".join([name, str(weight), *(f"{figure:.1f}" for figure in figures)]))
            print(*rows, sep="\n", flush=True)
