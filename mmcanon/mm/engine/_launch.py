"""The steps from a config and MMPretrain's flags to a runner."""

import copy
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from mmcanon.canon import usable_device
from mmcanon.errors import InputError
from mmcanon.mm.compat import mmengine_on
from mmcanon.mm.config import LOADERS, count_classes, leaf_configs
from mmcanon.mm.inference import read_checkpoint
from mmcanon.mm.tasks import task_of

from ._speed import refuse_amp_without_support
from ._work_folder import latest_checkpoint


def build_runner(config: Config, pin_memory: bool = True, persistent_workers: bool = True) -> Runner:
    """Give the loaders the defaults of MMPretrain's scripts, and build the config's runner, by default ours."""
    config.work_dir = _work_dir(config)
    refuse_amp_without_support(config)
    for loader in filter(None, map(config.get, LOADERS)):
        loader.setdefault("collate_fn", {"type": "default_collate"})
        loader["pin_memory"] = pin_memory and loader.get("pin_memory", True) and get_device() != "cpu"
        has_workers = loader.get("num_workers", 0) > 0
        loader["persistent_workers"] = persistent_workers and loader.get("persistent_workers", True) and has_workers
    config.setdefault("runner_type", "mmcanon.Runner")
    return RUNNERS.build(config)


def on_device(name: str | None, launcher: str = "none") -> AbstractContextManager[None]:
    """Build and run a runner within this block. Without a name, MMEngine picks the device."""
    if name is None:
        return nullcontext()
    if launcher != "none" and ":" in name:
        raise InputError(f"--device {name} cannot serve several processes: choose their GPUs with CUDA_VISIBLE_DEVICES")
    return mmengine_on(usable_device(name))


def checkpoint_to_resume(config: Config) -> dict[str, Any] | None:
    name = config.get("resume") and (config.get("load_from") or latest_checkpoint(_work_dir(config)))
    return read_checkpoint(name) if name else None


def use_test_time_augmentation(config: Config) -> None:
    """The config's `tta_model` and `tta_pipeline` or, failing those, the mean over an image and its mirror."""
    if "tta_model" not in config and not task_of(config.model).classifies:
        raise InputError(f"--tta averages class scores, and {config.model.type} is no classifier")
    count_classes(config)  # while the head is still in view
    config.model = {**config.get("tta_model", {"type": "mmpretrain.AverageClsScoreTTA"}), "module": config.model}
    flips = [{"type": "RandomFlip", "prob": chance} for chance in (1.0, 0.0)]
    for dataset in leaf_configs(config.test_dataloader.dataset):
        *steps, pack = dataset["pipeline"]
        mirrored = [*steps, {"type": "TestTimeAug", "transforms": [flips, [pack]]}]
        dataset["pipeline"] = copy.deepcopy(config.get("tta_pipeline", mirrored))


def _work_dir(config: Config) -> str:
    return config.get("work_dir") or str(Path("work_dirs", Path(config.filename).stem))
