"""An epoch of each fast recipe with and without --amp, loading included, in CPU time on drawn images.

python benchmarks/mixed_precision.py [--turns 5] [CONFIG ...]
ONEDNN_MAX_CPU_ISA=AVX2 python benchmarks/mixed_precision.py    # as on a CPU without bfloat16
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from _side_by_side import print_ratios
from mmengine.runner import Runner

from mmcanon.memory import cpu_has_bfloat16, keep_freed_memory
from mmcanon.mm.config import TrainFlags, load_config
from mmcanon.mm.engine import build_runner, on_device
from mmcanon.practice import write_crowds, write_moths, write_people

# For each config: what draws its data, its dataset, and how many of the images make an epoch.
RECIPES = {
    "canon/folder_boot": (write_moths, "mmcanon.ClassFolders", 64),
    "mobius/resnet18_eumoths_mpd": (write_moths, "mmcanon.ClassFolders", 64),
    "crowd/p2pnet_resnet18_folder": (write_crowds, "mmcanon.PointFolder", 12),
    "reid/resnet18_folder": (write_people, "mmcanon.IdentityFolders", 32),
}


def warmed_up(name: str, data: Path, amp: bool) -> Runner:
    _, kind, count = RECIPES[name]
    options = {"model.backbone.init_cfg": None, "default_hooks.checkpoint": None, "train_cfg.max_epochs": 1}
    config = load_config(name, None, options, TrainFlags(amp=amp or None))
    config.update(work_dir=str(data / f"amp_{amp}"), log_level="ERROR", param_scheduler=None)
    config.val_cfg = config.val_dataloader = config.val_evaluator = None
    for hook in config.get("custom_hooks", []):
        if hook.type == "mmcanon.BootstrapHook":  # no round falls into a timed epoch
            hook.update(interval=10**6, schedule=[])
    loader = config.train_dataloader
    loader.dataset = {"type": kind, "data_root": str(data), "pipeline": loader.dataset.pipeline, "indices": count}
    runner = build_runner(config)
    runner.train()
    return runner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=list(RECIPES))
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    print(f"This CPU {'has' if cpu_has_bfloat16() else 'lacks'} bfloat16.")
    for name in arguments.configs:
        with tempfile.TemporaryDirectory() as folder, on_device("cpu"):
            keep_freed_memory("cpu")
            RECIPES[name][0](Path(folder), np.random.default_rng(0))
            runners = {
                label: warmed_up(name, Path(folder), amp) for label, amp in (("--amp", True), ("float32", False))
            }
            epochs = {label: runner.train_loop.run_epoch for label, runner in runners.items()}
            print_ratios(name, epochs, arguments.turns, time.process_time)


if __name__ == "__main__":
    main()
