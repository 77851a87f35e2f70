"""Train the fast crowd recipe in several ways, and test on ShanghaiTech's Parts A and B.

Trained on Part B, the dense crowds of Part A stand for other cameras. Trained on Part A, they test the Möbius paper.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from _runs import kept, print_table, require_same_settings, trained

from mmcanon.evaluation import TiltRecipe
from mmcanon.mm.config import LOADERS, TrainFlags, load_config
from mmcanon.mm.inference import MetricEvaluator

PLAIN = {"model.backbone.norm_eval": False, "train_dataloader.dataset.pipeline.3.grey": 0}
# Each is the part that it trains on, the end of its config's name, and what is changed in that.
METHODS = {
    "recipe": ("B", "", {}),
    "plain": ("B", "", PLAIN),
    "dense": ("A", "", {}),
    "dense-mpd": ("A", "_mpd", {}),
    "dense-autocrowd": ("A", "_autocrowd", {}),
}


def figures_of(method: str, seed: int) -> list[float]:
    part, suffix, changes = METHODS[method]
    roots, folder = {"A": arguments.part_a, "B": arguments.part_b}, arguments.out / f"{method}_seed{seed}"
    config = load_config(f"crowd/p2pnet_resnet18_shtech_b_fast{suffix}", None, changes, TrainFlags(amp=arguments.amp))
    for loader in LOADERS:
        config[loader].dataset.update(data_root=roots[part], part=part)

    def scores_on(tested: str, condition: str | None) -> list[float]:
        checkpoint = trained(config, folder, seed)
        config.test_dataloader.dataset.update(data_root=roots[tested], part=tested)
        evaluator = MetricEvaluator(config, checkpoint)
        with torch.autocast(evaluator.model.stored_threshold.device.type, enabled=arguments.amp):
            figures = evaluator.figures(TiltRecipe(), condition)
        return [figures["mae"], figures["f1@8"]]

    second = ("B", None) if part == "B" else ("A", "45-edge")
    return kept(folder / "figures.json", lambda: scores_on("A", None) + scores_on(*second))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part-a", default="data/ShanghaiTech", help="the folder that holds part_A")
    parser.add_argument("--part-b", default="data/ShanghaiTech")
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--amp", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/crowd_recipes"))
    arguments = parser.parse_args()
    require_same_settings(arguments, "part_a", "part_b", "amp")
    for part, second in (("B", "Part B"), ("A", "Part A at 45°")):
        rows = []
        for method in (method for method in arguments.methods if METHODS[method][0] == part):
            columns = np.transpose([figures_of(method, seed) for seed in arguments.seeds])
            rows.append([method, *(f"{one.mean():.1f} ({', '.join(f'{x:.1f}' for x in one)})" for one in columns)])
        print_table([f"Trained on Part {part}", "MAE on Part A", "F1", f"MAE on {second}", "F1"], rows)
