"""A run in a few lines, for the console and the report."""

from pathlib import Path

import torch
from mmengine.device import get_device
from mmengine.runner import EpochBasedTrainLoop, Runner

from mmcanon.mm.config import training_size, type_name

from ._access import bare_model
from ._precision import precision_of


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
