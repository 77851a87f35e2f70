"""The recipe `canon/folder_photos` beside the same linear head without a canonicalizer, over several seeds.

Usage: python benchmarks/frozen_head.py canon/folder_photos data/birds

Runs, features and answers are kept in --out, so seeds can run side by side and a second run only prints the table.
The baselines' views are drawn once, and their seeds change only the head's start and the order of its batches.
"""

import argparse
import copy
import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from _side_by_side import print_ratios
from mmengine.config import Config
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.canon.fitting import Trainer, quick_precision
from mmcanon.evaluation import evenly_spaced
from mmcanon.geometry import Pose
from mmcanon.memory import keep_freed_memory
from mmcanon.mm.config import TrainFlags, load_config
from mmcanon.mm.engine import build_runner
from mmcanon.mm.inference import ClassifierEvaluator

METHODS = ("The recipe", "No canonicalizer", "Rotation augmentation", "The same, averaged over four turns")


def kept(name: str, compute: Callable[[], Tensor]) -> Tensor:
    file = arguments.out / f"{name}.safetensors"
    if not file.exists():
        save_file({"values": compute().contiguous()}, file)
    return load_file(file)["values"]


def checkpoint(seed: int) -> str:
    file = arguments.out / f"seed{seed}/epoch_{config.train_cfg.max_epochs}.pth"
    if not file.exists():
        run = copy.deepcopy(config)
        run.update(work_dir=str(file.parent), log_level="WARNING", randomness={"seed": seed})
        run.update(val_cfg=None, val_dataloader=None, val_evaluator=None)
        with torch.enable_grad():
            build_runner(run).train()
    return str(file)


def at_each_turn(evaluator: ClassifierEvaluator, function: Callable[[Tensor], Tensor]) -> Tensor:
    """(turns, images, ...). The first turn is none."""
    sets = (evaluator.turned(Pose.from_degrees(turn)) for turn in evenly_spaced(arguments.angles))
    with quick_precision(evaluator.model.canonicalizer.scorer):
        return torch.stack([torch.cat([function(images) for images, _ in batches]) for batches in sets])


def recipe_scores(seed: int) -> Tensor:
    evaluator = ClassifierEvaluator(config, checkpoint(seed))
    return at_each_turn(evaluator, lambda images: evaluator.predict(images).scores)


def features(images: Tensor) -> Tensor:
    """Of the images as they come."""
    with quick_precision(model.canonicalizer.scorer):
        return model.features(model.data_preprocessor({"inputs": images})["inputs"], None)[0]


def quarter_turned_features(images: Tensor) -> Tensor:
    return torch.stack([features(images.rot90(turn, (2, 3))) for turn in range(4)], dim=1)


def training_views(degrees: float) -> tuple[Tensor, Tensor]:
    """(images, views, channels) features through the recipe's training pipeline with this much turning, and labels."""
    loader = copy.deepcopy(config.train_dataloader)
    loader.dataset.pipeline[1].degrees = degrees
    images = ClassifierEvaluator(Config({**config, "test_dataloader": loader}), checkpoint(arguments.seeds[0]))
    np.random.seed(0)
    passes = (
        torch.cat([features(batch) for batch, _ in images.batches()]) for _ in range(config.custom_hooks[1].views)
    )
    return kept(f"views{degrees}", lambda: torch.stack([*passes], dim=1)), labels_of(images)


def labels_of(evaluator: ClassifierEvaluator) -> Tensor:
    return torch.from_numpy(evaluator.dataset.get_gt_labels())


def head_on(views: Tensor, labels: Tensor, seed: int) -> nn.Module:
    """With the recipe's loss, rate, batches and epochs."""
    torch.manual_seed(seed)
    head = nn.Linear(views.shape[2], int(labels.max()) + 1)
    nn.init.normal_(head.weight, std=0.01)
    size, epochs, wrapper = config.train_dataloader.batch_size, config.train_cfg.max_epochs, config.optim_wrapper
    batches = (rows for _ in range(epochs) for rows in torch.randperm(len(labels)).split(size))
    targets, smoothing = labels[:, None].expand(views.shape[:2]), config.model.head.loss.label_smooth_val
    losses = (F.cross_entropy(head(views[rows]).mT, targets[rows], label_smoothing=smoothing) for rows in batches)
    rate = wrapper.optimizer.lr * wrapper.paramwise_cfg.custom_keys.head.lr_mult
    Trainer((head.parameters(), rate), warm_up=0.1).train(losses, epochs * math.ceil(len(labels) / size))
    return head


def print_table(scores: list[list[Tensor]], labels: Tensor) -> None:
    """`scores` has each seed's (turns, images, classes) for each method."""
    print("| Method | Upright | Turned | Same answer at all |", "|---" * 4 + "|", sep="\n")
    for method, by_seed in zip(METHODS, zip(*scores, strict=True), strict=True):
        answers = torch.stack(by_seed).argmax(dim=-1)
        hits = answers[:, :1] == labels, answers[:, 1:] == labels, (answers == answers[:, :1]).all(dim=1, keepdim=True)
        shares = [100 * hit.float().mean(dim=(1, 2)).numpy() for hit in hits]
        print(f"| {method} | {' | '.join(f'{share.mean():.1f} ± {np.ptp(share) / 2:.1f}' for share in shares)} |")


def print_costs(images: Tensor) -> None:
    torch.set_num_threads(1)
    inputs = model.data_preprocessor({"inputs": images})["inputs"]
    contenders = {
        "No canonicalizer": lambda: model.features(inputs, None),
        "The recipe": lambda: model.predict(inputs),
        "Four turns": lambda: [model.features(inputs.rot90(turn, (2, 3)), None) for turn in range(4)],
    }
    print_ratios(f"CPU time for {len(images)} images, in float32", contenders, turns=3, clock=time.process_time)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", help="canon/folder_photos, or a variant of it")
    parser.add_argument("data_root")
    parser.add_argument("--out", type=Path, help="default: work_dirs/frozen_head/<the data's name>")
    parser.add_argument("--size", type=int, help="as in mmcanon train")
    parser.add_argument("--angles", type=int, default=3)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    arguments.out = arguments.out or Path("work_dirs/frozen_head", Path(arguments.data_root).name)
    config = load_config(arguments.config, arguments.data_root, flags=TrainFlags(size=arguments.size))
    keep_freed_memory("cpu")
    torch.set_grad_enabled(False)
    ours = [
        kept(f"seed{seed}/scores{arguments.angles}", lambda seed=seed: recipe_scores(seed)) for seed in arguments.seeds
    ]
    test = ClassifierEvaluator(config, checkpoint(arguments.seeds[0]))
    model = test.model
    tested = kept(f"test{arguments.angles}", lambda: at_each_turn(test, quarter_turned_features))
    upright, turned = training_views(config.train_dataloader.dataset.pipeline[1].degrees), training_views(180)
    scores = []
    for seed, own in zip(arguments.seeds, ours, strict=True):
        plain, augmented = (head_on(*views, seed)(tested).softmax(dim=-1) for views in (upright, turned))
        scores.append([own, plain[:, :, 0], augmented[:, :, 0], augmented.mean(dim=2)])
    print_table(scores, labels_of(test))
    print_costs(next(iter(test.batches()))[0][:4])
