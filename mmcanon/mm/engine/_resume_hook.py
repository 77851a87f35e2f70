"""Making a resumed run the same run."""

import random
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch.utils.data import get_worker_info

from mmcanon.errors import InputError
from mmcanon.mm.compat import drop_executable_config, extend_checkpoint_loading, make_plain
from mmcanon.mm.datasets import leaf_datasets
from mmcanon.registry import HOOKS

from ._access import is_training
from ._training_set import training_digest
from ._work_folder import saved_config

_EPOCH, _ITERATION, _WORKER = range(3)


@HOOKS.register_module()
class ResumeHook(Hook):
    """Saves checkpoints that load safely, and makes a run resumed at an epoch's end equal an unbroken one.

    Resuming on other training data is refused. No generator state is stored. Every generator is instead seeded anew
    from the run's seed and its place in the run: the main process at each epoch and iteration, and each worker at
    each epoch.
    """

    def __init__(self) -> None:
        extend_checkpoint_loading()
        self._workers: _ReseedWorker | None = None
        self._data: str | None = None

    def before_run(self, runner: Runner) -> None:
        if is_training(runner):
            self._data = training_digest(leaf_datasets(runner.train_dataloader.dataset))

    def before_train(self, runner: Runner) -> None:
        if self._workers is not None or not isinstance(runner.train_loop, EpochBasedTrainLoop):
            return
        loader = runner.train_dataloader
        self._workers = _ReseedWorker(runner.seed, runner.rank)
        for leaf in leaf_datasets(loader.dataset):
            leaf.pipeline.transforms.insert(0, self._workers)

    def before_train_epoch(self, runner: Runner) -> None:
        if self._workers is not None:
            self._workers.epoch.fill_(runner.epoch)
            _seed_all(runner.seed, runner.rank, _EPOCH, runner.epoch)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        _seed_all(runner.seed, runner.rank, _ITERATION, runner.iter)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        checkpoint["meta"]["sampler_seed"] = getattr(_sampler(runner), "seed", None)
        checkpoint["meta"]["training_data"] = self._data
        if flags := runner.cfg.get("train_flags"):
            checkpoint["meta"]["train_flags"] = flags
        make_plain(checkpoint)

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        drop_executable_config(checkpoint)
        stored = checkpoint.get("meta", {}).get("training_data")
        if runner._resume and stored and self._data and stored != self._data:
            raise InputError(
                "The checkpoint to resume was trained on other images or labels than these. "
                "To train on with these, give it as load_from and do not resume"
            )
        if not runner._resume or not isinstance(runner._train_loop, EpochBasedTrainLoop):
            return
        if "message_hub" not in checkpoint or "epoch" not in checkpoint.get("meta", {}):
            raise InputError("This checkpoint holds weights only, so it cannot be resumed. Give it as load_from")
        _require_same_groups(runner, checkpoint)
        # Without a seed in the config, the sampler was built with a new one before the checkpoint was read.
        if (seed := checkpoint["meta"].get("sampler_seed")) is not None:
            _sampler(runner).seed = seed
        planned = checkpoint["message_hub"]["runtime_info"].get("max_epochs", runner.max_epochs)
        if planned != runner.max_epochs:
            runner.logger.warning(
                f"The learning rate keeps the schedule that was planned for {planned} epochs, not {runner.max_epochs}. "
                "For a new schedule, give the checkpoint as load_from and do not resume."
            )


class _ReseedWorker:
    """A pipeline step that seeds its worker when it first meets an epoch."""

    def __init__(self, seed: int, rank: int) -> None:
        self.seed = seed
        self.rank = rank
        self.epoch = torch.zeros((), dtype=torch.int64).share_memory_()
        self._seeded_epoch = -1

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        worker = get_worker_info()
        if worker is not None and self._seeded_epoch != int(self.epoch):
            self._seeded_epoch = int(self.epoch)
            _seed_all(self.seed, self.rank, _WORKER, self._seeded_epoch, worker.id)
        return results


def _require_same_groups(runner: Runner, checkpoint: dict[str, Any]) -> None:
    stored = (checkpoint.get("optimizer") or {}).get("param_groups")
    optimizer = getattr(runner.optim_wrapper, "optimizer", None)  # a dict of several has none
    if stored and optimizer:
        before, now = ([len(group["params"]) for group in groups] for groups in (stored, optimizer.param_groups))
        if before != now:
            raise InputError(
                "The checkpoint to resume was trained by another recipe than this config now holds. Repeat the "
                f"command with the config that was saved beside the checkpoint, {saved_config(runner).name}"
            )


def _sampler(runner: Runner) -> Any:
    loader = runner.train_dataloader
    return getattr(loader.batch_sampler, "sampler", loader.sampler)


def _seed_all(*place: int) -> None:
    seeds = np.random.SeedSequence([int(part) for part in place]).generate_state(3).tolist()
    random.seed(seeds[0])
    np.random.seed(seeds[1])
    torch.manual_seed(seeds[2])
