"""From what a user names, a work folder or a checkpoint with or without a config, to a config that fits it."""

import itertools
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.config import Config

from mmcanon.errors import InputError
from mmcanon.mm.config import (
    TrainFlags,
    apply_options,
    evaluation_pipeline,
    load_config,
    stored_config,
    stored_settings,
    type_name,
    value_at,
)
from mmcanon.mm.tasks import task_of

from ._weights import read_checkpoint

# Loading and packing change no pixel, and a distortion is there to test the model.
_FREE_STEPS = re.compile(r"(Load|Pack).*|.*(Mobius|Tilt|Homography)(View)?")
_OF_TRAINING = ("train_", "val_", "optim_wrapper", "param_scheduler", "auto_scale_lr")
_ADVICE = "Leave out the config to use the checkpoint's own"


class Run(NamedTuple):
    config: Config
    checkpoint: str


def find_checkpoint(run: str | Path) -> str:
    """A work folder's best checkpoint, or else its last. A file or a URL stands for itself."""
    name = os.path.expanduser(run)  # noqa: PTH111, it may be a URL
    folder = Path(name)
    if not folder.is_dir():
        if "://" not in name and not folder.exists():
            raise InputError(f"There is no work folder or checkpoint {name}")
        return name
    if best := list(folder.glob("best_*_*_[0-9]*.pth")):  # as MMEngine names it, and not a user's best_model.pth
        return str(max(best, key=_step))
    if (folder / "last_checkpoint").is_file():
        last = Path((folder / "last_checkpoint").read_text(encoding="utf-8").strip())
        if (folder / last.name).is_file():  # not by its stored path, since the folder may have been copied
            return str(folder / last.name)
    if steps := [*folder.glob("epoch_*.pth"), *folder.glob("iter_*.pth")]:
        return str(max(steps, key=_step))
    raise InputError(f"{folder} holds no checkpoint of mmcanon train")


def open_run(
    run: str | Path,
    *,
    config: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    data_root: str | None = None,
    with_test_set: bool = False,
) -> Run:
    """The checkpoint's own config, or the given one, which is refused if it prepares images in another way.

    A given config gets the `--size` and `--backbone` of training. `overrides` may change the test pipeline.
    """
    filename = find_checkpoint(run)
    checkpoint = read_checkpoint(filename)
    trained = stored_settings(checkpoint)
    if config is None:
        if unread := [key for key in overrides or () if key.startswith(_OF_TRAINING)]:
            raise InputError(f"--cfg-options {unread[0]} has no effect: a trained run reads only its test settings")
        chosen = stored_config(checkpoint, filename, with_test_set=with_test_set)
        apply_options(chosen, data_root, overrides or {})
    else:
        flags = TrainFlags.stored_in(checkpoint.get("meta") or {}).of_the_model()
        chosen = load_config(config, data_root, overrides, flags, trained)
        difference = _other_steps(trained, chosen)
        if difference and _other_steps(trained, load_config(config, flags=flags, trained=trained)):
            raise InputError(f"{filename} was trained {difference}. {_ADVICE}, and change it with --cfg-options")
    if difference := _other_normalisation(trained, chosen):
        raise InputError(f"{filename} was trained {difference}. {_ADVICE}")
    return Run(chosen, filename)


def _step(checkpoint: Path) -> tuple[list[int], str]:
    return [int(number) for number in re.findall(r"\d+$", checkpoint.stem)], checkpoint.name


def _other_normalisation(trained: dict[str, Any], config: Config) -> str | None:
    if "model" not in trained:
        return None
    before, now = _normalisation(trained), _normalisation(config)
    for name in before:
        if before[name] != now[name]:
            return f"with {name}={before[name]}, but this config's data_preprocessor has {now[name]}"
    return None


def _normalisation(config: Any) -> dict[str, Any]:
    given = (config.get("model") or {}).get("data_preprocessor") or config.get("data_preprocessor") or {}
    levels = {name: [round(value, 1) for value in given.get(name) or ()] or None for name in ("mean", "std")}
    return levels | {"to_rgb": bool(given.get("to_rgb") or given.get("bgr_to_rgb"))}


def _other_steps(trained: dict[str, Any], config: Config) -> str | None:
    """Stock checkpoints name their steps as their day's MMPretrain did, and a new canonicalizer brings its own."""
    if trained.get("runner_type") != "mmcanon.Runner" or not (evaluation_pipeline(trained) and config.get("model")):
        return None
    if ("canonicalizer" in config.model) != ("canonicalizer" in trained.get("model", {})):
        return None
    for name in (*task_of(config.model).trained_settings, "backbone.strides", "backbone.dilations"):
        part, _, key = f"model.{name}".rpartition(".")
        before, now = value_at(trained, part), value_at(config, part)
        if isinstance(before, dict) and isinstance(now, dict) and _plain(before.get(key)) != _plain(now.get(key)):
            return f"with model.{name}={before.get(key)}, but this config has {now.get(key)}"
    for before, now in itertools.zip_longest(_steps(trained), _steps(config), fillvalue="no further step"):
        if before != now and evaluation_pipeline(config):
            return f"for a test pipeline with {before}, but this config's has {now}"
    return None


def _steps(config: Any) -> list[str]:
    """In words. A limit on the size of huge images belongs to the data, so it is left out."""
    described = []
    for step in evaluation_pipeline(config) or ():
        if not _FREE_STEPS.fullmatch(type_name(step)):
            settings = {key: value for key, value in sorted(step.items()) if key not in ("type", "max_side")}
            words = ", ".join(f"{key}={_plain(value)}" for key, value in settings.items())
            described.append(f"{type_name(step)}({words})")
    return [step for step in described if step not in ("CrowdScale()", "CrowdScale(factor=1)")]


def _plain(value: Any) -> Any:
    """The same for a tuple and a list, and for 1 and 1.0."""
    text = json.dumps(value, sort_keys=True, default=str)
    return re.sub(r"\.0\b", "", text)
