"""MMEngine's runner, with what our configs and commands rely on."""

import copy
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mmengine import runner
from mmengine.config import Config, ConfigDict
from mmengine.logging import MMLogger
from torch import nn

from mmcanon.errors import InputError
from mmcanon.files import locked_folder
from mmcanon.mm.compat import demote_harmless_warning, start_cpu_process_group
from mmcanon.mm.config import (
    MMENGINE_HOOKS,
    TrainFlags,
    count_classes,
    holding_out,
    in_whole_steps,
    use_our_loader,
    use_trained_split,
)
from mmcanon.mm.inference import load_weights, read_checkpoint, require_some_match
from mmcanon.registry import RUNNERS

from ._access import bare_model, is_training
from ._checks import require_finite_weights
from ._console import ConsoleHook
from ._speed import loop_for_this_device, wrapper_for_this_device
from ._standard_hooks import STANDARD_HOOKS, add_standard_hooks
from ._work_folder import latest_checkpoint, make_room, save_config, saved_config


@RUNNERS.register_module()
class Runner(runner.Runner):
    """Chosen by `runner_type='mmcanon.Runner'`, which MMPretrain's own scripts honour too.

    It counts the classes where `model.head.num_classes` is None, runs under torchrun on CPUs, loads images with
    `LoadImage`, saves checkpoints atomically, adds mmcanon's hooks, and refuses to test or resume a checkpoint of
    another model. Training locks the work folder, and moves an earlier run in it aside. On a CPU, `AmpOptimWrapper`
    trains in bfloat16.
    """

    _experiment_name: str
    _has_made_room = False
    _console: ConsoleHook | None = None

    @classmethod
    def from_cfg(cls, cfg: Config | ConfigDict | dict[str, Any]) -> "Runner":
        config = copy.deepcopy(cfg) if isinstance(cfg, Config) else Config(dict(cfg))
        config.runner_type = "mmcanon.Runner"  # for the copy that is saved with the run
        start_cpu_process_group(config)
        use_our_loader(config)
        start = config.get("load_from") or (config.get("resume") and latest_checkpoint(config.work_dir))
        if start and holding_out(config):
            use_trained_split(config, read_checkpoint(start))
        count_classes(config)
        hooks = config.setdefault("default_hooks", {}) or {}
        saving = hooks.setdefault("checkpoint", {"type": "CheckpointHook", "interval": 1})
        if saving is not None and saving["type"] == "CheckpointHook":
            saving["type"] = "mmcanon.AtomicCheckpointHook"
        config.default_hooks = hooks
        built = super().from_cfg(config)
        add_standard_hooks(built)
        if built._console is not None and built.rank == 0:
            built.register_hook(built._console)
        return built

    def train(self) -> nn.Module:
        with locked_folder(Path(self.work_dir)) if self.rank == 0 else nullcontext():
            try:
                return super().train()
            except (IndexError, RuntimeError, ValueError) as error:
                if not isinstance(error, InputError) and is_training(self):
                    require_finite_weights(self)  # which would be the cause
                    if self.iter == 0 and "shapes cannot be multiplied" in str(error):
                        advice = "Set in_channels of the head or neck to the width of the backbone's features"
                        raise InputError(f"The model's parts do not fit together: {error}. {advice}") from error
                raise
            finally:
                if self._console is not None:
                    self._console.close()

    def test(self) -> dict[str, Any]:
        try:
            return super().test()
        finally:
            if self._console is not None:
                self._console.close()

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        # MMEngine names a run by the second. Two of one name would share their log, scalars and message hub.
        while MMLogger.check_instance_created(self._experiment_name):
            self._experiment_name += "_"
        logger = super().build_logger(*args, **kwargs)
        logger.addFilter(demote_harmless_warning)
        if self.cfg.pop("brief_console", False):  # the command's choice, which the saved config should not keep
            self._console = ConsoleHook(logger)
        return logger

    def register_default_hooks(self, hooks: dict[str, Any] | None = None) -> None:
        # MMEngine lets None turn off only its own hooks.
        kept = {name: hook for name, hook in (hooks or {}).items() if hook is not None or name in MMENGINE_HOOKS}
        for name, kind in STANDARD_HOOKS.items():
            if isinstance(kept.get(name), dict):
                kept[name] = {"type": kind, **kept[name]}
        super().register_default_hooks(kept)

    def build_train_loop(self, loop: Any) -> runner.BaseLoop:
        built = super().build_train_loop(loop)
        if isinstance(built, runner.EpochBasedTrainLoop) and built.max_iters < 1:
            if built.max_epochs < 1:
                raise InputError(f"train_cfg.max_epochs must be 1 or more, not {built.max_epochs}")
            count = len(built.dataloader.dataset)
            raise InputError(f"The {count} training samples fill no batch: lower train_dataloader.batch_size")
        return built

    def build_val_loop(self, loop: Any) -> runner.BaseLoop:
        return super().build_val_loop(loop_for_this_device(self, loop))

    def build_test_loop(self, loop: Any) -> runner.BaseLoop:
        return super().build_test_loop(loop_for_this_device(self, loop))

    def build_param_scheduler(self, scheduler: Any) -> Any:
        flags = TrainFlags.stored_in(self.cfg)
        if flags.epochs or flags.batch_size:
            scheduler = in_whole_steps(scheduler, len(self.train_dataloader))
        return super().build_param_scheduler(scheduler)

    def dump_config(self) -> None:
        # An earlier run's config stays until training has passed its checks, and through any test.
        if self.rank == 0 and not saved_config(self).exists():
            save_config(self)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        return super().build_optim_wrapper(wrapper_for_this_device(self, optim_wrapper))

    def load_or_resume(self) -> None:
        latest = latest_checkpoint(self.work_dir) if self._resume else None
        if self._resume and not (self._load_from or latest):
            self.logger.warning(f"{self.work_dir} holds no checkpoint to resume, so training starts from the beginning")
        self._load_from: str | None = self._load_from or latest
        super().load_or_resume()
        if self.rank == 0 and is_training(self) and not self._has_made_room:
            self._has_made_room = True
            resumed = Path(self._load_from).expanduser() if self._resume and self._load_from else None
            if not (resumed and latest and resumed.resolve() == Path(latest).resolve()):
                make_room(self, resumed)
            save_config(self)

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        checkpoint, model = read_checkpoint(filename), bare_model(self)
        if is_training(self) and not self._resume:  # fine-tuning: not all need fit
            require_some_match(model, checkpoint.get("state_dict", checkpoint), filename)
            return super().load_checkpoint(filename, *args, **kwargs)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        load_weights(model, checkpoint, filename)
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint
