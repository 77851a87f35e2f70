"""Training on specimens whose true poses are known."""

from collections.abc import Mapping
from pathlib import Path

from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmcanon.geometry import Pose, frechet_spread
from mmcanon.mm.config import load_config
from mmcanon.mm.inference import ClassifierEvaluator

from ._bootstrap import BootstrapHook
from ._launch import build_runner


def train_on_specimens(
    name: str, data: Path, true_degrees: Mapping[str, float], work_dir: Path, epochs: int | None = None
) -> tuple[ClassifierEvaluator, list[float]]:
    """Train a config quietly. Also returns the variance of the true poses at the start and after each epoch."""
    config = load_config(name, str(data), {"work_dir": str(work_dir), "log_level": "ERROR"})
    if epochs is not None:
        config.train_cfg.max_epochs = epochs
    runner = build_runner(config)
    watch = _TrueVariance(true_degrees)
    runner.register_hook(watch, "LOWEST")
    runner.train()
    return ClassifierEvaluator(config, str(work_dir / f"epoch_{runner.epoch}.pth")), watch.variances


class _TrueVariance(Hook):
    def __init__(self, true_degrees: Mapping[str, float]) -> None:
        self.true_degrees = true_degrees
        self.variances: list[float] = []

    def before_train(self, runner: Runner) -> None:
        self.after_train_epoch(runner)

    def after_train_epoch(self, runner: Runner) -> None:
        for hook in runner.hooks:
            if isinstance(hook, BootstrapHook):
                paths = [key.partition(":")[2] for key in hook.table.keys()]  # noqa: SIM118
                truth = Pose.from_degrees([self.true_degrees[path] for path in paths])
                self.variances.append(frechet_spread(hook.table[:].inverse() @ truth).variance)
