"""What a bootstrap round costs beside a training epoch, on drawn images and random weights."""

import tempfile
import time
from pathlib import Path
from statistics import median

from mmengine.runner import Runner
from rich import box, print
from rich.table import Table

from mmcanon.evaluation import write_specimens
from mmcanon.mm.config import LOADERS, load_config
from mmcanon.mm.engine import BootstrapHook, build_runner

# Config, ranking, training images, batch size.
CASES = [
    ("canon/resnet18_eumoths_fast", "prior", 192, 32),
    ("canon/resnet18_eumoths_fast", "total", 192, 32),
    ("canon/swin_b_nabirds_boot", "total", 8, 8),
]
EPOCHS = 4  # the first warms up


class TimedBootstrap(BootstrapHook):
    def __init__(self, rank_by: str) -> None:
        super().__init__(interval=1, rank_by=rank_by)
        self.seconds: list[tuple[float, float]] = []

    def before_train_epoch(self, runner: Runner) -> None:
        self.epoch_start = time.perf_counter()

    def after_train_epoch(self, runner: Runner) -> None:
        round_start = time.perf_counter()
        super().after_train_epoch(runner)
        self.seconds.append((round_start - self.epoch_start, time.perf_counter() - round_start))


def measure(name: str, rank_by: str, images: int, batch_size: int, folder: Path) -> tuple[float, float]:
    for split in ("train", "val"):
        write_specimens(folder / split, per_class=images // 4, turned_share=0.3, seed=0, classes=4)
    config = load_config(name, overrides={"model.backbone.init_cfg": None, "default_hooks.checkpoint": None})
    config.update(work_dir=str(folder / "run"), log_level="ERROR", custom_hooks=[])
    config.train_cfg.update(max_epochs=EPOCHS, val_begin=EPOCHS + 1)
    for loader in map(config.get, LOADERS):
        folders = {"type": "mmcanon.ClassFolders", "data_root": str(folder), "pipeline": loader.dataset.pipeline}
        loader.batch_size, loader.num_workers, loader.dataset = batch_size, 0, folders
    runner, hook = build_runner(config), TimedBootstrap(rank_by)
    runner.register_hook(hook)
    runner.train()
    epochs, rounds = zip(*hook.seconds[1:], strict=True)
    return median(epochs), median(rounds)


if __name__ == "__main__":
    table = Table("Config", "Ranked by", "Epoch (ms/image)", "Round (ms/image)", "Round / epoch", box=box.SIMPLE)
    for name, rank_by, images, batch_size in CASES:
        with tempfile.TemporaryDirectory() as folder:
            epoch, round_ = measure(name, rank_by, images, batch_size, Path(folder))
        per_image = (f"{1000 * seconds / images:.1f}" for seconds in (epoch, round_))
        table.add_row(name, rank_by, *per_image, f"{round_ / epoch:.2f}")
    print(table)
