"""Checkpoints that survive a kill, load safely, and resume into the same run."""

import random
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import is_main_process
from mmengine.fileio import LocalBackend, register_backend
from mmengine.hooks import CheckpointHook, Hook
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch.utils.data import get_worker_info

from mmcanon.errors import InputError
from mmcanon.files import write_bytes, write_text
from mmcanon.mm.compat import drop_executable_config, extend_checkpoint_loading, make_plain
from mmcanon.mm.datasets import leaf_datasets, spared_lots, training_digest
from mmcanon.registry import HOOKS

from ._access import bare_model, is_training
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
            seed_all(runner.seed, runner.rank, _EPOCH, runner.epoch)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        seed_all(runner.seed, runner.rank, _ITERATION, runner.iter)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        checkpoint["meta"]["sampler_seed"] = getattr(_sampler(runner), "seed", None)
        checkpoint["meta"]["training_data"] = self._data
        checkpoint["meta"]["spared_lots"] = spared_lots(leaf_datasets(runner.train_dataloader.dataset))
        if flags := runner.cfg.get("train_flags"):
            checkpoint["meta"]["train_flags"] = flags
        neck = runner.cfg.model.get("canonicalizer") if isinstance(runner.cfg.get("model"), dict) else None
        if isinstance(neck, dict) and not neck.get("scorer"):  # it came from a file, which loading should not need
            scorer: Any = bare_model(runner).get_submodule("canonicalizer.scorer")
            checkpoint["meta"]["scorer"] = {"type": f"mmcanon.{type(scorer).__name__}", **scorer.arguments()}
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
            seed_all(self.seed, self.rank, _WORKER, self._seeded_epoch, worker.id)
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


def seed_all(*place: int) -> None:
    seeds = np.random.SeedSequence([int(part) for part in place]).generate_state(3).tolist()
    random.seed(seeds[0])
    np.random.seed(seeds[1])
    torch.manual_seed(seeds[2])


@register_backend("mmcanon_atomic", force=True)
class _AtomicBackend(LocalBackend):
    def put(self, obj: bytes, filepath: str | Path) -> None:
        write_bytes(filepath, obj)


class _DeferringBackend(LocalBackend):
    """Notes what is to be removed, and leaves it there."""

    def __init__(self) -> None:
        self.outdated: set[str] = set()

    def remove(self, filepath: str | Path) -> None:
        self.outdated.add(str(filepath))


@HOOKS.register_module()
class AtomicCheckpointHook(CheckpointHook):
    """`CheckpointHook` that a kill or a full disk cannot rob of its last good checkpoint.

    Each file is renamed into place once it is whole, and only then is an older one deleted.
    Remote storage is left to the stock behaviour.
    """

    file_backend: Any = None  # until training starts

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        if type(self.file_backend) is LocalBackend:
            self.backend_args = {"backend": "mmcanon_atomic"}
            self.file_backend = _DeferringBackend()

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict[str, Any]) -> None:
        if not isinstance(self.file_backend, _DeferringBackend):
            super()._save_checkpoint_with_step(runner, step, meta)
            return
        # Not the stock method, which also rewrites `last_checkpoint` in place.
        if self.max_keep_ckpts > 0 and step not in self.keep_ckpt_ids:
            if len(self.keep_ckpt_ids) == self.max_keep_ckpts:
                self.file_backend.remove(self._path(self.keep_ckpt_ids[0]))
            self.keep_ckpt_ids.append(step)
            runner.message_hub.update_info("keep_ckpt_ids", list(self.keep_ckpt_ids))
        self.last_ckpt = self._path(step)
        runner.message_hub.update_info("last_ckpt", self.last_ckpt)
        runner.save_checkpoint(
            self.out_dir,
            self.filename_tmpl.format(step),
            save_optimizer=self.save_optimizer,
            save_param_scheduler=self.save_param_scheduler,
            meta=meta,
            by_epoch=self.by_epoch,
            backend_args=self.backend_args,
            **self.args,
        )
        if is_main_process():
            write_text(Path(runner.work_dir, "last_checkpoint"), self.last_ckpt)
        self._remove_outdated()

    def _save_best_checkpoint(self, runner: Runner, metrics: dict[str, Any]) -> None:
        super()._save_best_checkpoint(runner, metrics)
        self._remove_outdated()

    def _path(self, step: int) -> str:
        return str(Path(self.out_dir, self.filename_tmpl.format(step)))

    def _remove_outdated(self) -> None:
        if not isinstance(self.file_backend, _DeferringBackend) or not is_main_process():
            return
        for path in self.file_backend.outdated - {self.last_ckpt, *best_checkpoints(self)}:
            if Path(path).parent == Path(self.out_dir):  # a resumed checkpoint remembers the best one of its own folder
                Path(path).unlink(missing_ok=True)
        self.file_backend.outdated.clear()


def best_checkpoints(hook: CheckpointHook) -> list[str | None]:
    return [getattr(hook, "best_ckpt_path", None), *getattr(hook, "best_ckpt_path_dict", {}).values()]
