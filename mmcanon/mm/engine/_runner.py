"""MMEngine's runner, with what our configs and commands rely on."""

import copy
import logging
import re
from pathlib import Path
from typing import Any

from mmengine import runner
from mmengine.config import Config, ConfigDict
from mmengine.runner import find_latest_checkpoint

from mmcanon.mm._classes import count_classes
from mmcanon.mm._weights import load_weights, read_checkpoint, require_some_match
from mmcanon.mm.compat import start_cpu_process_group
from mmcanon.registry import RUNNERS

from ._access import bare_model
from ._companions import add_companions


@RUNNERS.register_module()
class Runner(runner.Runner):
    """Chosen by `runner_type='mmcanon.Runner'`, which MMPretrain's own scripts honour too.

    It counts the classes where `model.head.num_classes` is None, runs under torchrun on CPUs, saves
    checkpoints atomically, adds `PreflightHook`, `ResumeHook`, `BypassHook` and `VerdictHook`, and refuses to
    test or resume a checkpoint of another model.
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

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        # MMEngine warns of each frozen weight, and a scorer's backbone has hundreds.
        def is_news(record: logging.LogRecord) -> bool:
            return re.fullmatch(r"canonicalizer\.\S+ is skipped since its requires_grad=False", str(record.msg)) is None

        self.logger.addFilter(is_news)
        return super().build_optim_wrapper(optim_wrapper)

    def load_or_resume(self) -> None:
        # `last_checkpoint` holds a full path, which is wrong once the work folder is moved or copied.
        latest = find_latest_checkpoint(self.work_dir) if self._resume and self._load_from is None else None  # type: ignore[has-type]
        if latest and (here := Path(self.work_dir, Path(latest).name)).is_file():
            self._load_from = str(here)
        super().load_or_resume()

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        checkpoint, model = read_checkpoint(filename), bare_model(self)
        if isinstance(self._train_loop, runner.BaseLoop) and not self._resume:  # fine-tuning: not all need fit
            require_some_match(model, checkpoint.get("state_dict", checkpoint), filename)
            return super().load_checkpoint(filename, *args, **kwargs)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        load_weights(model, checkpoint, filename)
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint
