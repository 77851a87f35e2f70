"""Run the comparison of Schmidt and Stober, print its tables, and draw its Figures 3 and 4.

On a GPU, the whole of it:  --nabirds data/nabirds --moths data/eu-moths
On a CPU, in small:         --folders data/birds --backbone timm/NAME --size 112 --epochs 10 --methods ...
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from _runs import kept, print_table, require_same_settings, trained
from matplotlib.figure import Figure
from mmengine.config import Config

from mmcanon.evaluation import PAPER_ZOOMS, Prediction, percent, rotoscale_suite
from mmcanon.geometry import Pose
from mmcanon.mm.config import LOADERS, TrainFlags, load_config
from mmcanon.mm.inference import ClassifierEvaluator

NO_ROUNDS = {"custom_hooks": []}
# Each method is a config, and what is changed in it.
FIGURE_3 = {
    "vanilla": ("nabirds_vanilla", {}),
    "augmented": ("nabirds_augmented", {}),
    "c4-prior": ("nabirds_c4_boot", NO_ROUNDS),
    "c4-boot": ("nabirds_c4_boot", {}),
    "prior": ("nabirds_prior", {}),
    "boot": ("nabirds_boot", {}),
    "features": ("nabirds_features_boot", {}),  # ours
}
FIGURE_4 = {
    "vanilla": ("eumoths_vanilla", {}),
    "augmented": ("eumoths_augmented", {"train_dataloader.dataset.pipeline.1.zoom": (1 / PAPER_ZOOMS[-1], 1)}),
    "prior": ("eumoths_rotoscale_boot", NO_ROUNDS),
    "boot": ("eumoths_rotoscale_boot", {}),
}


def swept(setting: str) -> dict[str, tuple[str, dict]]:
    interval, fraction = setting.split(":")
    changes = {"custom_hooks.0.interval": int(interval), "custom_hooks.0.fraction": float(fraction)}
    return {f"{name}-{interval}-{fraction}": (FIGURE_3[name][0], changes) for name in ("c4-boot", "boot")}


def config_of(name: str, changes: dict, data: str) -> Config:
    flags = TrainFlags(arguments.epochs, arguments.size, arguments.batch_size, arguments.backbone, arguments.amp)
    config = load_config(f"canon/swin_b_{name}", getattr(arguments, data), flags=flags)
    config.merge_from_dict(changes)
    config.train_cfg.val_interval = arguments.val_interval
    if data == "folders":
        config.model.head.num_classes = None
        for loader in LOADERS:
            config[loader].dataset.type = "mmcanon.ClassFolders"
    return config


def measure(config: Config, checkpoint: str, zooms: tuple[float, ...]) -> dict:
    evaluator, errors, poses = ClassifierEvaluator(config, checkpoint), [], []

    def turned(pose: Pose) -> object:
        poses.append(pose)
        return evaluator.turned(pose)

    def predict(images: torch.Tensor) -> Prediction:
        with torch.autocast(next(evaluator.model.parameters()).device.type, enabled=arguments.amp):
            prediction = evaluator.predict(images)
        if prediction.pose is not None:  # the photos count as upright, so the true pose is the one given to them
            errors.append((prediction.pose @ poses[-1].inverse()).degrees.abs())
        return prediction

    result = rotoscale_suite(predict, turned, arguments.angles, zooms)
    return {
        "figures": [result.clean, result.mean, result.stable],
        "poses": [percent(torch.cat(errors) <= degrees) if errors else "" for degrees in (20, 45)],
        "top1": [turns.top1 for turns in result.by_zoom.values()],
    }


def progress(folder: Path) -> dict[int, float]:
    """Top-1 on the unturned test images, by epoch."""
    logs = sorted(folder.glob("*/vis_data/scalars.json"))
    lines = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    return {line["step"]: line["accuracy/top1"] for line in lines if "accuracy/top1" in line}


def compare(data: str, methods: dict[str, tuple[str, dict]], zooms: tuple[float, ...]) -> None:
    """One table and one figure: the course of training, and then accuracy by angle at each zoom."""
    figure, rows = Figure(figsize=(4.5 * (1 + len(zooms)), 5), dpi=130, layout="constrained"), []
    course = figure.add_subplot(1, 1 + len(zooms), 1, xlabel="Epoch", ylabel="Top-1 accuracy (%)")
    dials = [
        figure.add_subplot(1, 1 + len(zooms), place, projection="polar", theta_offset=np.pi / 2, ylim=(0, 100))
        for place in range(2, 2 + len(zooms))
    ]
    for method in (method for method in methods if method in (arguments.methods or methods)):
        config, folder = config_of(*methods[method], data), arguments.out / data / method
        checkpoint = trained(config, folder)
        result = kept(folder / f"turns_{arguments.angles}.json", lambda: measure(config, checkpoint, zooms))  # noqa: B023
        rows.append([method, *result["figures"], *result["poses"], json.loads((folder / "minutes.json").read_text())])
        course.plot(*zip(*progress(folder).items(), strict=True), marker=".", label=method)
        for dial, zoom, top1 in zip(dials, zooms, result["top1"], strict=True):
            dial.plot(np.linspace(0, 2 * np.pi, len(top1) + 1), [*top1, top1[0]], marker=".")
            dial.set_title("By rotation" if zoom == 1 else f"Zoomed out by {zoom}")
    headings = ["Upright", "All turns", "Same answer", "Pose within 20°", "Within 45°", "Training (min)"]
    print_table([data, *headings], rows)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(arguments.out / f"{data}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nabirds", help="for Figure 3")
    parser.add_argument("--moths", help="for Figure 4")
    parser.add_argument("--folders", help="class folders of upright photos, to stand in for NABirds")
    parser.add_argument("--methods", nargs="+", choices=FIGURE_3, help="default: all")
    parser.add_argument("--sweep", nargs="+", default=[], metavar="N:ALPHA", help="other rounds to add to Figure 3")
    for option in ("--epochs", "--size", "--batch-size"):
        parser.add_argument(option, type=int, help="as for mmcanon train")
    parser.add_argument("--backbone", help="as for mmcanon train")
    parser.add_argument("--amp", action="store_true")
    parser.add_argument("--val-interval", type=int, default=1)
    parser.add_argument("--angles", type=int, default=17)
    parser.add_argument("--out", type=Path, default=Path("work_dirs/paper_comparison"))
    arguments = parser.parse_args()
    require_same_settings(arguments, "epochs", "size", "batch_size", "backbone", "amp", "val_interval", "folders")
    if not (arguments.nabirds or arguments.folders or arguments.moths):
        parser.error("give --nabirds, --moths or --folders")
    sweep = {name: method for setting in arguments.sweep for name, method in swept(setting).items()}
    arguments.methods = arguments.methods and [*arguments.methods, *sweep]
    for data in ("nabirds", "folders"):
        if getattr(arguments, data):
            compare(data, FIGURE_3 | sweep, (1.0,))
    if arguments.moths:
        compare("moths", FIGURE_4, PAPER_ZOOMS)
