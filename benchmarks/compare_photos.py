"""Ways of fine-tuning for turns on ordinary photos, over several seeds, with what each costs.

Each seed's figures are kept in --out, so seeds can run side by side and a second run only prints the table.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from mmengine.config import Config
from torch import Tensor
from torch.nn import functional as F

from mmcanon.evaluation import evenly_spaced
from mmcanon.files import write_json
from mmcanon.geometry import Pose
from mmcanon.mm.config import load_config
from mmcanon.mm.engine import build_runner
from mmcanon.mm.inference import ClassifierEvaluator

OURS, CENTRING = "Ours", "Rotation augmentation, centred"
PLAIN = ("Vanilla", "Rotation augmentation")

Answer = Callable[[Tensor, Pose], Tensor]  # from normalised images and their poses


def config_of(method: str, seed: int) -> Config:
    config = load_config("canon/folder_photos_finetune", arguments.data_root)
    config.update(work_dir=str(arguments.out / f"seed{seed}" / method), log_level="WARNING", randomness={"seed": seed})
    config.update(val_cfg=None, val_dataloader=None, val_evaluator=None)
    config.default_hooks.checkpoint.interval = config.train_cfg.max_epochs = arguments.epochs
    augment = config.train_dataloader.dataset.pipeline[1]
    augment.size = config.model.classifier_size = arguments.size
    augment.degrees = {"Vanilla": 0, OURS: augment.degrees}.get(method, 180)
    if method == CENTRING:  # a canonicalizer with one possible turn only moves and enlarges
        config.model.canonicalizer.update(turns=1, pretrained=str(arguments.out / f"seed{seed}/ours.safetensors"))
    elif method in PLAIN:
        config.model.type, config.custom_hooks = "ImageClassifier", []
        del config.model["canonicalizer"], config.model["channels_last"], config.model["classifier_size"]
    return config


def trained(method: str, seed: int) -> tuple[ClassifierEvaluator, float]:
    config, start = config_of(method, seed), time.process_time()
    runner = build_runner(config)
    runner.model.backbone.to(memory_format=torch.channels_last)
    with torch.enable_grad():
        runner.train()
    evaluator = ClassifierEvaluator(config, str(Path(config.work_dir, f"epoch_{arguments.epochs}.pth")))
    evaluator.model.backbone.to(memory_format=torch.channels_last)
    return evaluator, time.process_time() - start


def shrunk(images: Tensor, size: int) -> Tensor:
    return F.interpolate(images, size, mode="bilinear", antialias=True).contiguous(memory_format=torch.channels_last)


class Seed:
    """The test poses are found once, and serve each method that uses the canonicalizer."""

    def __init__(self, seed: int) -> None:
        self.ours, self.seconds = trained(OURS, seed)
        self.canonicalizer = self.ours.model.canonicalizer
        self.canonicalizer.save(arguments.out / f"seed{seed}/ours.safetensors")
        self.tests = [list(self.ours.turned(Pose.from_degrees(turn))) for turn in evenly_spaced(arguments.angles)]
        start = time.process_time()
        self.poses = [
            [self.canonicalizer.estimate(self.inputs(images)).pose for images, _ in test] for test in self.tests
        ]
        self.pose_seconds = time.process_time() - start

    def inputs(self, images: Tensor) -> Tensor:
        return self.ours.model.data_preprocessor({"inputs": images})["inputs"]

    def figures(self, answer: Answer, uses_poses: bool, training_seconds: float) -> list[float]:
        start = time.process_time()
        answers = torch.stack(
            [
                torch.cat([answer(self.inputs(images), pose) for (images, _), pose in zip(test, poses, strict=True)])
                for test, poses in zip(self.tests, self.poses, strict=True)
            ]
        )
        seconds = time.process_time() - start + uses_poses * self.pose_seconds
        right = answers == torch.cat([labels for _, labels in self.tests[0]])
        shares = [100 * hits.float().mean().item() for hits in (right[0], right, (answers == answers[0]).all(dim=0))]
        return [*shares, training_seconds / 60, 1000 * seconds / answers.numel()]

    def network(self, evaluator: ClassifierEvaluator, method: str) -> Answer:
        def answer(images: Tensor, pose: Pose) -> Tensor:
            if method not in PLAIN:
                images = self.canonicalizer.undo(images, pose if method == OURS else pose.replace(angle=0))
            model = evaluator.model
            return model.head(model.neck(model.backbone(shrunk(images, arguments.size)))).argmax(dim=1)

        return answer


def measure(seed: int) -> dict[str, list[float]]:
    run, rows = Seed(seed), {}
    for method in (*PLAIN, CENTRING, OURS):
        evaluator, seconds = (run.ours, run.seconds) if method == OURS else trained(method, seed)
        rows[method] = run.figures(run.network(evaluator, method), method not in PLAIN, seconds)
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-root", default="data/birds", help="train/ and val/ class folders")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/compare_photos"))
    parser.add_argument("--size", type=int, default=128, help="of the classifier's input")
    parser.add_argument("--epochs", type=int, default=14)
    parser.add_argument("--angles", type=int, default=7)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--bfloat16", action="store_true", help="for a CPU that has it")
    arguments = parser.parse_args()
    files = {seed: arguments.out / f"seed{seed}/figures.json" for seed in arguments.seeds}
    with torch.no_grad(), torch.autocast("cpu", enabled=arguments.bfloat16, cache_enabled=False):
        for seed in (seed for seed, file in files.items() if not file.exists()):
            write_json(files[seed], measure(seed))
    by_seed = [json.loads(file.read_bytes()) for file in files.values()]
    print(
        "| Method | Upright | All turns | Stable | Training (CPU min) | An image (CPU ms) |", "|---" * 6 + "|", sep="\n"
    )
    for method in by_seed[0]:
        figures = np.array([rows[method] for rows in by_seed])
        mean, spread = figures.mean(axis=0), np.ptp(figures, axis=0) / 2
        cells = [f"{mean[column]:.1f} ± {spread[column]:.1f}" for column in range(3)]
        print(f"| {method} | {' | '.join(cells)} | {mean[3]:.1f} | {mean[4]:.0f} |")
