"""Writing `report.html` when training ends, with the curves of the whole run and the commands that can follow."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from mmengine.dist import master_only
from mmengine.hooks import CheckpointHook, Hook
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch import Tensor, nn

from mmcanon.errors import InputError
from mmcanon.files import read_json, without_local_paths, write_json
from mmcanon.mm.datasets import image_folder, leaf_datasets
from mmcanon.mm.inference import as_picture, caption, open_run, read_checkpoint
from mmcanon.mm.tasks import SHOWN, short_name, task_of
from mmcanon.registry import HOOKS
from mmcanon.reports import Gallery, Panel, TrainingRun, save_training_page

from ._access import bare_model
from ._checkpoints import best_checkpoints
from ._console import losses_in, numbers_in, shortest, summary_of
from ._verdict import last_verdict
from ._work_folder import current_path, latest_checkpoint, saved_config

_MOST_POINTS = 300  # on a curve of the loss
_FORMAT_VERSION = 1

Point = dict[str, float]  # named figures, and the `step` after which they were taken


class Examples:
    """Watches one validation of `total` images, for the task's mistakes and for any canonicalizer's poses."""

    def __init__(self, model: nn.Module, classes: Sequence[str], total: int) -> None:
        self.mistakes = task_of(model).mistakes(model, classes)
        self.degrees: list[float] = []
        self._model, self._stride = model, -(-total // SHOWN)
        self._posed: list[Panel] = []

    def add(self, images: Sequence[Tensor], samples: Sequence[Any]) -> None:
        for image, sample in zip(images, samples, strict=True):
            self.mistakes.add(sample, partial(self._picture, image))
            if (pose := sample.get("pred_pose")) is None:
                continue
            if len(self.degrees) % self._stride == 0:
                before, text = self._picture(image), f"{caption(pose)}, confidence {sample.pose_confidence:.2f}"
                after = pose.inverse().warp_image(before)
                self._posed.append(Panel(before, text, beside=[after], path=short_name(sample)))
            self.degrees.append(pose.degrees.item())

    def poses(self) -> Gallery | None:
        note = "Each pair shows a validation image as it came, and as the canonicalizer turned it for the classifier."
        return Gallery(note, self._posed) if self._posed else None

    def _picture(self, image: Tensor) -> np.ndarray:
        return np.ascontiguousarray(as_picture(image, self._model))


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
                save_training_page(path, _to_share(run))
            runner.logger.info(f"Report: {shortest(path)}")
            if run.next_steps:
                runner.logger.info(f"Next: {next(iter(run.next_steps.values()))}")

    def _run(self, runner: Runner) -> TrainingRun:
        by_epoch = isinstance(runner.train_loop, EpochBasedTrainLoop)
        steps_a_unit, mistakes, poses = len(runner.train_dataloader) if by_epoch else 1, None, None
        if self._examples is not None:
            with _at_most_a_warning(runner, "the report's pictures"):
                poses = self._examples.poses()
                mistakes = self._examples.mistakes.gallery()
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


def _to_share(run: TrainingRun) -> TrainingRun:
    steps = {purpose: shlex.join(without_local_paths(shlex.split(line))) for purpose, line in run.next_steps.items()}
    summary, checkpoint = without_local_paths([run.summary, run.checkpoint])
    return replace(run, summary=summary, checkpoint=checkpoint, next_steps=steps)


def _history_file(runner: Runner) -> Path:
    return Path(runner.work_dir, "history.json")


@contextmanager
def _at_most_a_warning(runner: Runner, what: str) -> Iterator[None]:
    """No report is worth a run."""
    try:
        yield
    except Exception as error:
        runner.logger.warning(f"Could not make {what} ({type(error).__name__}: {error}). Training is not affected.")


@dataclass
class History:
    losses: list[Point] = field(default_factory=list)
    validations: list[Point] = field(default_factory=list)

    @classmethod
    def up_to(cls, path: Path, step: int) -> "History":
        """What the file says of the steps that a resumed checkpoint has behind it. A lost file costs only curves."""
        try:
            stored = read_json(path)
            return cls(*([point for point in stored[part] if point["step"] <= step] for part in asdict(cls())))
        except (InputError, KeyError, OSError, TypeError):
            return cls()

    def save(self, path: Path) -> None:
        write_json(path, {"version": _FORMAT_VERSION, **vars(self)})


def curves(points: list[Point], steps_a_unit: int) -> dict[str, list[tuple[float, float]]]:
    names = dict.fromkeys(name for point in points for name in point if name != "step")
    return {name: [(point["step"] / steps_a_unit, point[name]) for point in points if name in point] for name in names}


def checkpoint_to_use(runner: Runner) -> str | None:
    """The best, if the config picks one, or else the last."""
    saved: list[str | None] = []
    for hook in runner.hooks:
        if isinstance(hook, CheckpointHook):
            saved += [current_path(path, runner.work_dir) for path in (*best_checkpoints(hook), hook.last_ckpt)]
            saved.append(latest_checkpoint(runner.work_dir))
    return next((shortest(path) for path in saved if path and Path(path).exists()), None)


def next_steps(runner: Runner) -> dict[str, str]:
    """Each command by what it is for, the likeliest first."""
    checkpoint, model = checkpoint_to_use(runner), bare_model(runner)
    if checkpoint is None:
        return {}
    task = task_of(model)
    if not runner.cfg.get("test_dataloader"):
        if not hasattr(model, "backbone") or task.classifies:
            return {}
        weights = shlex.quote(f"model.backbone.init_cfg.checkpoint={checkpoint}")
        options = f"--data-root YOUR_CLASS_FOLDERS --cfg-options {weights}"
        return {"Fine-tune a ResNet-50 backbone": f"mmcanon train ssl/resnet50_folder_finetune {options}"}
    leaves = leaf_datasets(runner.val_dataloader.dataset) if runner.val_loop is not None else []
    run = shlex.join(_run_arguments(runner, checkpoint))
    steps = task.next_steps(model, run, partial(_folder, leaves))
    return {"Measure it on the test set": f"mmcanon test {run}", **steps}


def _run_arguments(runner: Runner, checkpoint: str) -> list[str]:
    """The work folder alone, if it stands for that checkpoint and needs no config."""
    with suppress(InputError):
        if Path(open_run(runner.work_dir, with_test_set=True).checkpoint).samefile(checkpoint):
            return [shortest(runner.work_dir)]
    return [shortest(saved_config(runner)), checkpoint]


def _folder(leaves: list[Any], name: str) -> str:
    if leaves and name == "images":
        return shlex.quote(shortest(image_folder(leaves[0])))
    folder = Path(leaves[0].data_root or ".", name) if leaves else None
    return shlex.quote(shortest(folder)) if folder and folder.is_dir() else f"YOUR_{name.upper()}_FOLDER"
