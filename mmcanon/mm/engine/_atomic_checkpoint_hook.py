"""MMEngine 0.10.7 writes checkpoints in place, and deletes the old one first."""

from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.fileio import LocalBackend, register_backend
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from mmcanon.files import write_bytes, write_text
from mmcanon.registry import HOOKS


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
        best = [getattr(self, "best_ckpt_path", None), *getattr(self, "best_ckpt_path_dict", {}).values()]
        for path in self.file_backend.outdated - {self.last_ckpt, *best}:
            if Path(path).parent == Path(self.out_dir):  # a resumed checkpoint remembers the best one of its own folder
                Path(path).unlink(missing_ok=True)
        self.file_backend.outdated.clear()
