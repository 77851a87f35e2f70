"""Train each way of coping with turns on EU-Moths, and print one table with paired intervals, then a sweep.

What is done is kept in --out, so a second run only does what is missing.
"""

import argparse
import re
import timeit
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from _methods import METHODS, OURS, TEST_TIME, TEST_TIME_TURNS, config_of, sweep_name
from _runs import clock
from mmcv.cnn import fuse_conv_bn
from mmengine.config import Config

from mmcanon.evaluation import PAPER_ZOOMS, evenly_spaced
from mmcanon.files import atomic_path
from mmcanon.geometry import Pose
from mmcanon.mm.config import LOADERS
from mmcanon.mm.engine import build_runner
from mmcanon.mm.inference import ClassifierEvaluator

C17 = [(turn, 1.0) for turn in evenly_spaced(17)]
ZOOMED = [(turn, 1 / zoom) for zoom in PAPER_ZOOMS[1:] for turn, _ in C17]
RANDOM = [(turn, 1.0) for turn in np.random.default_rng(0).uniform(0, 360, 17)]
test_sets: dict[tuple, list] = {}


def folder_of(method: str, seed: int) -> Path:
    setting = f"{'tune' if arguments.tune else 'test'}_r{arguments.depth}_{arguments.size}px_{arguments.epochs}e"
    return arguments.out / setting / f"{re.sub(r'[^a-zN0-9.]+', '_', method)}_seed{seed}"


def trained(method: str, seed: int) -> tuple[Config, Path]:
    config, folder = config_of(method, arguments.data_root, arguments.size, arguments.depth), folder_of(method, seed)
    config.update(work_dir=str(folder), log_level="WARNING", resume=True, randomness={"seed": seed})
    config.train_cfg.max_epochs = arguments.epochs
    config.train_cfg.val_begin = config.train_cfg.val_interval = arguments.epochs + 1
    config.test_dataloader.batch_size = 138
    for loader in LOADERS if arguments.tune else ():
        config[loader].dataset.update(fold=1, exclude_fold=0)
    checkpoint = folder / f"epoch_{arguments.epochs}.pth"
    if not checkpoint.exists():
        runner = build_runner(config)
        if config.model.backbone.type == "ResNet":
            runner.model.backbone.to(memory_format=torch.channels_last)
        runner.train()
    return config, checkpoint


@lru_cache(maxsize=1)
def evaluator_of(method: str, seed: int) -> ClassifierEvaluator:
    config, checkpoint = trained(method, seed)
    evaluator = ClassifierEvaluator(config, str(checkpoint))
    if config.model.backbone.type == "ResNet":
        fuse_conv_bn(evaluator.model.backbone).to(memory_format=torch.channels_last)
    return evaluator


def pass_of(method: str, seed: int, degrees: float, scale: float) -> dict[str, np.ndarray]:
    """The test set's scores and labels in one pose."""
    if method == TEST_TIME:
        # Its turns enter the same single resampling as the test's, so most of these passes are already stored.
        views = [pass_of("rotation augmentation", seed, (degrees + turn) % 360, scale) for turn in TEST_TIME_TURNS]
        return views[0] | {"scores": sum(view["scores"] for view in views)}
    stored = folder_of(method, seed) / "passes" / f"{round(degrees, 2) % 360:.2f}_{scale:.3f}.npz"
    if not stored.exists():
        evaluator, key = evaluator_of(method, seed), (method == OURS, degrees, scale)
        batches = test_sets.get(key) or list(evaluator.turned(Pose.from_degrees(degrees, scale)))
        if arguments.size <= 64 and method != OURS:  # the other methods share these, and small ones fit in memory
            test_sets[key] = batches
        images, labels = zip(*batches, strict=True)
        scores = torch.cat([evaluator.predict(batch).scores for batch in images])
        with atomic_path(stored) as partial:
            np.savez(partial, scores=scores, labels=torch.cat(labels))
    return dict(np.load(stored))


def seconds_of(method: str) -> float:
    """For one batch. It is never stored, so that a table's times are from one run."""
    if method == TEST_TIME:
        return len(TEST_TIME_TURNS) * seconds_of("rotation augmentation")
    evaluator = evaluator_of(method, arguments.seeds[0])
    images, _ = next(iter(evaluator.turned(Pose())))
    return min(timeit.repeat(lambda: evaluator.predict(images), timer=clock, repeat=3, number=1))


def figures_of(method: str, poses: list[tuple[float, float]]) -> dict[str, np.ndarray]:
    """Each column's value for each test image, in percent and averaged over the seeds."""
    by_seed = []
    for seed in arguments.seeds:
        passes = [pass_of(method, seed, *pose) for pose in poses]
        answers = np.stack([one["scores"].argmax(axis=1) for one in passes])
        right = answers == passes[0]["labels"]
        columns = {"Upright": right[0], "C17": right[:17].mean(0), "Stable, C17": (answers[:17] == answers[0]).all(0)}
        if len(poses) > 17:
            columns |= {"Stable, random": (answers[-17:] == answers[-1]).all(0), "Rotoscale": right[:-17].mean(0)}
        by_seed.append({name: 100.0 * values for name, values in columns.items()})
    return {name: np.mean([columns[name] for columns in by_seed], axis=0) for name in by_seed[0]}


def print_table(rows: dict[str, dict[str, np.ndarray]], reference: str) -> None:
    """Markdown. In brackets: the difference from `reference`, with its 95% interval over the same images."""
    names = list(next(iter(rows.values())))
    seconds = {method: seconds_of(method) for method in rows}
    print("", f"| Method | {' | '.join(names)} | Time an image |", "|---" * (len(names) + 2) + "|", sep="\n")
    for method, columns in rows.items():
        cells = [f"{columns[name].mean():.1f}" for name in names]
        for index, name in enumerate(names if reference in rows and method != reference else ()):
            gap = columns[name] - rows[reference][name]
            cells[index] += f" ({gap.mean():+.1f} ± {1.96 * gap.std(ddof=1) / len(gap) ** 0.5:.1f})"
        cost = seconds[method] / next(iter(seconds.values()))
        print(f"| {method[0].upper()}{method[1:]} | {' | '.join(cells)} | {cost:.1f}x |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-root", default="data/eu-moths")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/compare_methods"))
    parser.add_argument("--size", type=int, default=64, help="of the classifier's input")
    parser.add_argument("--depth", type=int, default=18, choices=[18, 34, 50, 101])
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--methods", nargs="*", default=METHODS, choices=METHODS)
    parser.add_argument("--sweep", nargs="*", default=["5:0.01", "5:0.2", "2:0.2"], metavar="N:ALPHA")
    parser.add_argument("--tune", action="store_true", help="test on fold 1 at C17 only, and leave fold 0 out")
    arguments = parser.parse_args()
    everything = C17 if arguments.tune else C17 + ZOOMED + RANDOM
    if arguments.methods:
        print_table({method: figures_of(method, everything) for method in arguments.methods}, OURS)
    if swept := list(map(sweep_name, arguments.sweep)):
        print_table({method: figures_of(method, C17) for method in ["prior only", *swept]}, "prior only")
