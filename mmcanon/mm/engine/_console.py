"""What `mmcanon train` and `test` show: a summary, progress, results and warnings. The log keeps everything."""

import logging
import time
from collections import defaultdict
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.hooks import Hook
from mmengine.logging import MMLogger
from mmengine.runner import EpochBasedTrainLoop, Runner

import mmcanon
from mmcanon.console import progress_bar
from mmcanon.mm.config import training_size, type_name

from ._access import bare_model, is_training
from ._speed import precision_of

_SECONDS_BETWEEN_LINES = 30
_PACKAGE = Path(mmcanon.__file__).parent


class ConsoleHook(Hook):
    """A progress bar on a terminal. In a pipe, a line for the first step and then one every half minute."""

    priority = "LOW"  # after the hooks that add metrics

    def __init__(self, logger: MMLogger) -> None:
        self._bar = progress_bar()
        self._bar.live.auto_refresh = False  # its thread could hold a lock when the loader forks
        self._task = self._bar.add_task("Starting")
        self._losses: dict[str, list[float]] = defaultdict(list)
        self._first_step = 0
        self._started = self._last_line = 0.0
        for index, handler in enumerate(logger.handlers):
            if type(handler) is logging.StreamHandler:
                logger.handlers[index] = _Brief(self, handler)

    def say(self, line: str) -> None:
        is_drawn = self._bar.live.is_started
        self.close()
        print(line.encode(errors="backslashreplace").decode(), flush=True)
        if is_drawn:
            self._bar.start()

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def before_run(self, runner: Runner) -> None:
        for name, text in (summary_of(runner) if is_training(runner) else {"Log": log_file(runner)}).items():
            self.say(f"{name:<10}{text}")

    def before_train_epoch(self, runner: Runner) -> None:
        if not self._started:
            self._started, self._first_step = time.monotonic(), runner.iter
            self._bar.reset(self._task, total=runner.max_iters, completed=runner.iter)
            self._bar.start()

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        for name, value in losses_in(outputs).items():
            self._losses[name].append(value)
        done, now, steps = runner.iter + 1, time.monotonic(), len(runner.train_dataloader)
        by_epoch = isinstance(runner.train_loop, EpochBasedTrainLoop)
        place = f"Step {done}/{runner.max_iters}"
        if by_epoch:
            place = f"Epoch {runner.epoch + 1}/{runner.max_epochs}, step {batch_idx + 1}/{steps}"
        is_last = done == runner.max_iters or (by_epoch and batch_idx + 1 == steps)
        latest = figures({name: values[-1] for name, values in self._losses.items() if name == "loss"})
        self._bar.update(self._task, completed=done, description=f"{place}  {latest}", refresh=True)
        if done == self._first_step + 1 or is_last or self._is_line_overdue():
            pace = (now - self._started) / (done - self._first_step)
            left = timedelta(seconds=round(pace * (runner.max_iters - done)))
            means = figures({name: fmean(values) for name, values in self._losses.items()})
            self.say(f"{place}: {means}" + (f" ({left} left)" if done > self._first_step + 1 and left else ""))
            self._losses.clear()
            self._last_line = now

    def after_val_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        description = f"Validating, batch {batch_idx + 1}/{len(runner.val_dataloader)}"
        self._bar.update(self._task, description=description, refresh=True)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, Any] | None = None) -> None:
        self.say(f"Validation: {figures(numbers_in(metrics))}")

    def after_train(self, runner: Runner) -> None:
        self.close()

    def before_test_epoch(self, runner: Runner) -> None:
        self.say(f"Testing on {len(runner.test_dataloader.dataset):,} images")
        self._last_line = time.monotonic()
        self._bar.reset(self._task, total=len(runner.test_dataloader))
        self._bar.start()

    def after_test_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        place = f"Batch {batch_idx + 1}/{len(runner.test_dataloader)}"
        self._bar.update(self._task, completed=batch_idx + 1, description=place, refresh=True)
        if self._is_line_overdue():
            self.say(place)
            self._last_line = time.monotonic()

    def after_test_epoch(self, runner: Runner, metrics: dict[str, Any] | None = None) -> None:
        self.close()
        for name, value in (metrics or {}).items():
            self.say(f"{name}: {value:.4f}" if isinstance(value, float) else f"{name}: {value}")

    def _is_line_overdue(self) -> bool:
        return self._bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES


def numbers_in(values: Any) -> dict[str, float]:
    """Without the entries that are lists or tables."""
    items = values.items() if isinstance(values, dict) else ()
    return {name: float(value) for name, value in items if isinstance(value, int | float) or _is_scalar(value)}


def losses_in(outputs: Any) -> dict[str, float]:
    detached = {name: getattr(value, "data", value) for name, value in (outputs or {}).items() if "loss" in name}
    return numbers_in(detached)


def _is_scalar(value: Any) -> bool:
    return getattr(value, "ndim", None) == 0


class _Brief(logging.Handler):
    """Passes on mmcanon's own lines and everyone's warnings."""

    def __init__(self, console: ConsoleHook, stock: logging.Handler) -> None:
        super().__init__(stock.level)
        self._console, self.filters = console, stock.filters

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno >= logging.WARNING:
            self._console.say(f"{record.levelname.capitalize()}: {message.strip()}")
        elif record.levelno == logging.INFO and Path(record.pathname).is_relative_to(_PACKAGE):
            self._console.say(message)


def summary_of(runner: Runner) -> dict[str, str]:
    return {
        "Config": Path(runner.cfg.filename or runner.experiment_name).stem,
        "Model": _model(runner),
        "Data": _data(runner),
        "Schedule": _schedule(runner),
        "Device": _device(runner),
        "Log": log_file(runner),
    }


def log_file(runner: Runner) -> str:
    return shortest(Path(runner.log_dir, f"{runner.timestamp}.log"))


def shortest(path: str | Path) -> str:
    """Relative to the working directory, if it lies in there."""
    whole = Path(path).absolute()
    return str(whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole)


def figures(values: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in values.items())


def _model(runner: Runner) -> str:
    model, settings = bare_model(runner), runner.cfg.get("model")
    words = type(model).__name__
    if isinstance(settings, dict) and isinstance(backbone := settings.get("backbone"), dict):
        variant = backbone.get("depth") or (arch if isinstance(arch := backbone.get("arch"), str) else "")
        words += f" on {backbone.get('model_name') or f'{type_name(backbone)} {variant}'.strip()}"
    if hasattr(model, "canonicalizer"):
        words += f", behind a {type(model.get_submodule('canonicalizer.scorer')).__name__}"
    count = sum(weights.numel() for weights in model.parameters() if weights.requires_grad)
    return f"{words}; {count:,} weights to train"


def _data(runner: Runner) -> str:
    dataset = runner.train_dataloader.dataset
    classes, size = getattr(dataset, "metainfo", {}).get("classes"), training_size(runner.cfg)
    words = f"{len(dataset):,} training images" + (f" in {len(classes):,} classes" if classes else "")
    words += f", at {size} px" if size else ""
    held_out = "no validation" if runner.val_loop is None else f"{len(runner.val_dataloader.dataset):,} to validate on"
    return f"{words}; {held_out}"


def _schedule(runner: Runner) -> str:
    loader, optimizer = runner.train_dataloader, getattr(runner.optim_wrapper, "optimizer", None)
    words = f"{runner.max_iters:,} steps"
    if isinstance(runner.train_loop, EpochBasedTrainLoop):
        words = f"{runner.max_epochs:,} epoch{'s' * (runner.max_epochs > 1)} of {len(loader):,} steps"
    if size := loader.batch_size or getattr(loader.batch_sampler, "batch_size", None):
        words += f", in batches of {size}"
    if optimizer is not None:
        rates = {group.get("initial_lr", group["lr"]) for group in optimizer.param_groups}
        span = f"{min(rates):.2g}" + (f" to {max(rates):.2g}" if len(rates) > 1 else "")
        words += f"; {type(optimizer).__name__} with learning rate {span}"
    return words + (f"; resumed after step {runner.iter:,}" if runner.iter else "")


def _device(runner: Runner) -> str:
    name = torch.cuda.get_device_name() if get_device() == "cuda" else get_device()
    processes = f", {runner.world_size} processes" if runner.world_size > 1 else ""
    return f"{name}, in {precision_of(runner)}{processes}"
