"""--epochs and --batch-size, and all that is timed or scaled by them."""

import math
from collections.abc import Callable
from typing import Any

from mmengine.config import Config

from mmcanon.errors import InputError

from ._parts import type_name, typed_parts

_TIMES = ("begin", "end", "T_max", "milestones", "step_size", "periods", "total_steps")
_RATES = ("lr", "eta_min", "eta_max", "min_value")
_HOOK_EPOCHS = ("begin_epoch", "epoch_queue_starts", "save_begin", "warmup_epochs")
_PAPER_INTERVAL = 5  # of BootstrapHook


def set_epochs(config: Config, epochs: int) -> None:
    """Stretch or squeeze the whole run, so that each phase keeps its share."""
    loop = config.train_cfg
    if not loop.get("max_epochs"):
        raise InputError("--epochs needs a config that counts epochs: use --cfg-options train_cfg.max_iters=N")
    validates_once = loop.get("val_interval", 1) >= loop.max_epochs > 1
    ratio, loop.max_epochs = epochs / loop.max_epochs, epochs
    if ratio == 1:
        return
    for scheduler in typed_parts(config.get("param_scheduler")):
        _stretch_scheduler(scheduler, ratio)
    for hook in typed_parts([config.get("default_hooks"), config.get("custom_hooks")]):
        _stretch_hook(hook, ratio)
    # A longer run is validated and saved as often as before, unless it was validated only at its end.
    _change(loop, ("val_interval",), lambda interval: _whole(interval * (ratio if validates_once else min(ratio, 1))))
    _change(loop, ("val_begin",), lambda epoch: _whole(epoch * ratio) if epoch > 1 else epoch)
    if changes := loop.get("dynamic_intervals"):
        loop.dynamic_intervals = [(_whole(start * ratio), _whole(gap * min(ratio, 1))) for start, gap in changes]


def set_batch_size(config: Config, batch_size: int) -> None:
    """The learning rate follows: in proportion for SGD and LARS, and by the square root for adaptive optimizers."""
    loader = config.train_dataloader
    ratio, loader.batch_size = batch_size / loader.get("batch_size", 1), batch_size
    for other in filter(None, map(config.get, ("val_dataloader", "test_dataloader"))):
        other.batch_size = min(other.get("batch_size", 1), batch_size) if ratio < 1 else other.get("batch_size", 1)
    schedulers = typed_parts(config.get("param_scheduler"))
    if config.train_cfg.get("max_epochs"):  # a phase that is counted in steps should cover as many images as before
        for scheduler in (scheduler for scheduler in schedulers if not scheduler.get("by_epoch", True)):
            _change(scheduler, _TIMES, lambda steps: steps and _whole(steps / ratio))
    scaling = config.get("auto_scale_lr") or {}
    if scaling.get("enable"):  # the runner does it
        return
    _change(scaling, ("base_batch_size",), lambda size: _whole(size * ratio))
    optimizers = [part for part in typed_parts(config.optim_wrapper) if "lr" in part]
    factor = ratio if all(type_name(part) in ("SGD", "LARS") for part in optimizers) else math.sqrt(ratio)
    for part in (*optimizers, *(scheduler for scheduler in schedulers if _sets_learning_rate(scheduler))):
        _change(part, _RATES, lambda rate: rate * factor)


def in_whole_steps(schedulers: Any, epoch_length: int) -> Any:
    """Stretched schedulers, counted in steps and without the phases that have become too short to run.

    MMEngine would never reach a milestone between two steps, and never leave a warm-up of one step.
    """
    if isinstance(schedulers, dict) and "type" not in schedulers:  # of several optimizers
        return {name: in_whole_steps(own, epoch_length) for name, own in schedulers.items()}
    listed = schedulers if isinstance(schedulers, list | tuple) else [schedulers]
    counted = [_in_steps(scheduler, epoch_length) for scheduler in listed]
    return [scheduler for scheduler in counted if not _is_too_short(scheduler)]


def _in_steps(scheduler: Any, epoch_length: int) -> Any:
    if not isinstance(scheduler, dict) or not scheduler.get("convert_to_iter_based"):
        return scheduler
    counted = {**scheduler, "by_epoch": False, "convert_to_iter_based": False}
    _change(counted, _TIMES[:2], lambda epochs: math.floor(round(epochs * epoch_length, 6)))
    _change(counted, _TIMES[2:], lambda epochs: _whole(epochs * epoch_length))
    return counted


def _is_too_short(scheduler: Any) -> bool:
    if not isinstance(scheduler, dict) or "end" not in scheduler:
        return False
    least = 2 if type_name(scheduler).startswith(("Constant", "Linear")) else 1
    return scheduler["end"] - scheduler.get("begin", 0) < least


def _stretch_scheduler(scheduler: dict[str, Any], ratio: float) -> None:
    name = type_name(scheduler)
    if name.startswith("Exponential"):
        scheduler["gamma"] **= 1 / ratio
    if scheduler.get("by_epoch", True) and not name.startswith(("Exponential", "ReduceOnPlateau")):
        scheduler["convert_to_iter_based"] = True  # so that a phase can be a part of an epoch
        _change(scheduler, _TIMES, lambda epochs: epochs * ratio)
    else:
        _change(scheduler, _TIMES, lambda time: time and _whole(time * ratio))


def _stretch_hook(hook: dict[str, Any], ratio: float) -> None:
    name = type_name(hook)
    _change(hook, _HOOK_EPOCHS, lambda epochs: epochs and _whole(epochs * ratio))
    if name.endswith("CheckpointHook") and hook.get("by_epoch", True) and hook.get("interval", -1) > 0:
        hook["interval"] = _whole(hook["interval"] * min(ratio, 1))
    elif name == "BootstrapHook":
        hook.setdefault("interval", _PAPER_INTERVAL)
        for stage in (hook, *hook.get("schedule", ())):
            # Every epoch stays every epoch: a scorer learns turned images by heart just as soon in a longer run.
            _change(stage, ("interval",), lambda interval: 1 if interval == 1 else _whole(interval * ratio))
            _change(stage, ("from_epoch",), lambda epoch: _first_epoch(epoch, ratio))
    elif name == "SwitchRecipeHook":  # of two recipes that now start together, the later one counts
        starts = {_first_epoch(recipe["action_epoch"], ratio): recipe for recipe in hook["schedule"]}
        hook["schedule"] = [{**recipe, "action_epoch": epoch} for epoch, recipe in starts.items()]


def _sets_learning_rate(scheduler: dict[str, Any]) -> bool:
    return type_name(scheduler).endswith("LR") or scheduler.get("param_name") == "lr"


def _change(part: dict[str, Any], keys: tuple[str, ...], change: Callable[[Any], Any]) -> None:
    """Those of the keys that are set, each to a number or a list of numbers."""
    for key in keys:
        if (value := part.get(key)) is not None:
            part[key] = [*map(change, value)] if isinstance(value, list | tuple) else change(value)


def _first_epoch(epoch: int, ratio: float) -> int:
    return round((epoch - 1) * ratio) + 1


def _whole(count: float) -> int:
    return max(round(count), 1)
