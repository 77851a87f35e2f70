"""MMEngine's runner, with what our configs and commands rely on."""

import copy
from typing import Any

from mmengine import runner
from mmengine.config import Config, ConfigDict
from mmengine.registry import DATASETS, DefaultScope

from mmcanon.errors import InputError
from mmcanon.mm._weights import load_weights, read_checkpoint
from mmcanon.mm.compat import start_cpu_process_group
from mmcanon.mm.config import leaf_configs
from mmcanon.registry import RUNNERS

from ._access import bare_model
from ._companions import add_companions


@RUNNERS.register_module()
class Runner(runner.Runner):
    """Chosen by `runner_type='mmcanon.Runner'`, which MMPretrain's own scripts honour too.

    It counts the classes where `model.head.num_classes` is None, runs under torchrun on CPUs, saves
    checkpoints atomically, adds `PreflightHook`, `ResumeHook` and `BypassHook`, and refuses to test or resume
    a checkpoint of another model.
    """

    @classmethod
    def from_cfg(cls, cfg: Config | ConfigDict | dict[str, Any]) -> "Runner":
        config = copy.deepcopy(cfg) if isinstance(cfg, Config) else Config(dict(cfg))
        config.runner_type = "mmcanon.Runner"  # for the copy that is saved with the run
        start_cpu_process_group(config)
        count_classes(config)
        hooks = config.setdefault("default_hooks", {}) or {}
        saving = hooks.setdefault("checkpoint", {"type": "CheckpointHook", "interval": 1})
        if saving is not None and saving["type"] == "CheckpointHook":
            saving["type"] = "mmcanon.AtomicCheckpointHook"
        config.default_hooks = hooks
        built = super().from_cfg(config)
        add_companions(built)
        return built

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if isinstance(self._train_loop, runner.BaseLoop) and not self._resume:
            return super().load_checkpoint(filename, *args, **kwargs)  # weights to fine-tune from need not all fit
        checkpoint = read_checkpoint(filename)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        load_weights(bare_model(self), checkpoint, filename)
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint


def count_classes(config: Config) -> None:
    """Fill in `model.head.num_classes=None` from the training data."""
    head = config.model.get("head") if isinstance(config.model, dict) else None
    if not isinstance(head, dict) or head.get("num_classes", 0) is not None:
        return
    loader = config.get("train_dataloader") or config.test_dataloader
    with DefaultScope.overwrite_default_scope(config.get("default_scope")):
        classes = DATASETS.build(next(leaf_configs(loader["dataset"]))).metainfo.get("classes")
    if not classes:
        raise InputError("The dataset does not name its classes, so set model.head.num_classes")
    head["num_classes"] = len(classes)
