"""Writing `report.html` when training ends."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop, Runner

from mmcanon.mm.inference import read_checkpoint
from mmcanon.registry import HOOKS
from mmcanon.reports import TrainingRun, save_training_page

from ._access import bare_model
from ._console_hook import losses_in, numbers_in
from ._examples import Examples
from ._history import History, curves
from ._next_steps import checkpoint_to_use, next_steps
from ._summary import shortest, summary_of
from ._verdict_hook import last_verdict

_MOST_POINTS = 300  # on a curve of the loss


@HOOKS.register_module()
class ReportHook(Hook):
    """Writes `report.html` into the work folder: curves, the result, mistakes, poses and the next commands.

    `mmcanon train` adds it. The pictures come from the last validation, so no image is predicted again.
    """

    priority = "LOWEST"  # after the verdict and the checkpoints

    def __init__(self) -> None:
        self._history = History()
        self._losses: dict[str, list[float]] = defaultdict(list)
        self._summary: dict[str, str] = {}
        self._examples: Examples | None = None
        self._first_step = 0

    @master_only
    def before_train(self, runner: Runner) -> None:
        self._first_step = runner.iter
        with _at_most_a_warning(runner, "the report"):
            self._summary, self._history = summary_of(runner), History.up_to(_history_file(runner), runner.iter)

    @master_only
    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        for name, value in losses_in(outputs).items():
            self._losses[name].append(value)
        step = runner.iter + 1
        if step % -(-runner.max_iters // _MOST_POINTS) == 0 or step == runner.max_iters:
            self._history.losses.append({"step": step, **{name: fmean(part) for name, part in self._losses.items()}})
            self._losses.clear()

    @master_only
    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        self._save_history(runner)

    @master_only
    def before_val_epoch(self, runner: Runner) -> None:
        loader = runner.val_dataloader
        classes = getattr(loader.dataset, "metainfo", {}).get("classes") or ()
        self._examples = Examples(bare_model(runner), classes, len(loader.dataset) // runner.world_size or 1)

    def after_val_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        examples, self._examples = self._examples, None
        if examples is not None:
            with _at_most_a_warning(runner, "the report's pictures"):
                examples.add(data_batch["inputs"], outputs)
                self._examples = examples

    @master_only
    def after_val_epoch(self, runner: Runner, metrics: dict[str, Any] | None = None) -> None:
        self._history.validations.append({**numbers_in(metrics), "step": runner.iter})
        self._save_history(runner)

    @master_only
    def after_train(self, runner: Runner) -> None:
        path = Path(runner.work_dir, "report.html")
        with _at_most_a_warning(runner, "the report"):
            run = self._run(runner)
            if runner.iter > self._first_step or not path.exists():  # resuming a finished run validates nothing
                save_training_page(path, run)
            runner.logger.info(f"Report: {shortest(path)}")
            if run.next_steps:
                runner.logger.info(f"Next: {next(iter(run.next_steps.values()))}")

    def _run(self, runner: Runner) -> TrainingRun:
        by_epoch = isinstance(runner.train_loop, EpochBasedTrainLoop)
        steps_a_unit, mistakes, poses = len(runner.train_dataloader) if by_epoch else 1, None, None
        if self._examples is not None:
            with _at_most_a_warning(runner, "the report's pictures"):
                poses = self._examples.poses()
                mistakes = self._examples.mistakes()
        checkpoint, saved_at = checkpoint_to_use(runner), None
        if checkpoint and self._history.validations:
            with _at_most_a_warning(runner, "the checkpoint's figures for the report"):
                saved_at = read_checkpoint(checkpoint)["meta"]["iter"] / steps_a_unit
        return TrainingRun(
            summary=self._summary,
            unit="Epoch" if by_epoch else "Step",
            losses=curves(self._history.losses, steps_a_unit),
            metrics=curves(self._history.validations, steps_a_unit),
            checkpoint=checkpoint,
            mistakes=mistakes,
            poses=poses,
            degrees=self._examples.degrees if self._examples else [],
            verdict=last_verdict(runner),
            next_steps=next_steps(runner),
            saved_at=saved_at,
        )

    def _save_history(self, runner: Runner) -> None:
        with _at_most_a_warning(runner, "history.json"):
            self._history.save(_history_file(runner))


def _history_file(runner: Runner) -> Path:
    return Path(runner.work_dir, "history.json")


@contextmanager
def _at_most_a_warning(runner: Runner, what: str) -> Iterator[None]:
    """No report is worth a run."""
    try:
        yield
    except Exception as error:
        runner.logger.warning(f"Could not make {what} ({type(error).__name__}: {error}). Training is not affected.")
