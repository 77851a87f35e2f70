"""Where and on what a task is trained, through Lightning. Apart from rounding, none of it changes what is learnt."""

from __future__ import annotations

import logging
import math
import os
import signal
import sys
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.accelerators import CUDAAccelerator
from pytorch_lightning.callbacks import RichProgressBar
from pytorch_lightning.plugins import LayerSync, TorchCheckpointIO
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities import disable_possible_user_warnings, suggested_max_num_workers
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from timm.layers import convert_sync_batchnorm
from torch import nn
from torch.utils.data import DataLoader

from mmcanon.errors import InputError
from mmcanon.files import SPLIT_VERSION, atomic_file, locked_folder, make_room, write_json
from mmcanon.memory import cpu_has_bfloat16
from mmcanon.ssl._backbones import LAST, epochs_done, read_checkpoint, stored_settings
from mmcanon.ssl._settings import Training, layered, resumed

from ._loading import EpochSampler, TrainingImages, images_digest, require_readable
from ._task import Task

_MOST_WORKERS = 8
_SLOW_BFLOAT16 = "This CPU has no AVX-512 bfloat16 instructions, so training is much faster without --precision."
_SOURCE_PER_VIEW = 4  # the smallest usual crop spans about a quarter of a side
_HISTORY_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Run:
    folder: Path
    resume: bool = False
    stop_after: int | None = None
    accelerator: str = "auto"
    devices: int | None = None
    num_nodes: int | None = None
    precision: Any = "32"
    workers: int | None = None

    def __post_init__(self) -> None:
        if self.accelerator == "cuda" and not torch.cuda.is_available():
            raise InputError("--accelerator cuda needs a GPU, and none was found")
        if self.accelerator == "mps" and not torch.backends.mps.is_available():
            raise InputError("--accelerator mps needs Apple's GPU, and none was found")

    @property
    def checkpoint(self) -> Path:
        return self.folder / LAST

    @property
    def device(self) -> torch.device:
        """For work in one process."""
        found = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        return torch.device(found if self.accelerator == "auto" else self.accelerator)

    def locked(self) -> AbstractContextManager[None]:
        """The first process of a run holds the folder's lock for all."""
        is_first = all(os.environ.get(name, "0") == "0" for name in ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID"))
        return locked_folder(self.folder) if is_first else nullcontext()

    def worker_count(self, processes: int = 1) -> int:
        return min(suggested_max_num_workers(processes), _MOST_WORKERS) if self.workers is None else self.workers

    def settings(self, command: str, defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """The given options over the defaults, or the settings of the run that is resumed."""
        if not self.checkpoint.exists():
            return layered(defaults, given)
        if not self.resume:
            raise InputError(f"{self.folder} already holds a run: add --resume to carry on, or choose another folder")
        return resumed(stored_settings(read_checkpoint(self.checkpoint, command)), given)

    def split_version(self, command: str) -> int:
        """A run that is resumed keeps the way in which its images were chosen."""
        if not (self.resume and self.checkpoint.exists()):
            return SPLIT_VERSION
        states = read_checkpoint(self.checkpoint, command).get("callbacks", {})
        return states.get(HistoryCallback.__name__, {}).get("split_version", 1)

    def fit(self, task: Task, paths: Sequence[Path], labels: Sequence[int] | None = None) -> Trainer:
        settings = task.settings
        done = epochs_done(self.checkpoint, task.COMMAND) if self.checkpoint.exists() else 0
        if settings.epochs < done:
            raise InputError(f"The run to resume has done {done} epochs, more than --epochs {settings.epochs}")
        history = HistoryCallback(self.folder, settings, len(paths), images_digest(paths, labels))
        trainer = self._trainer(task, history, min(settings.epochs, done + (self.stop_after or settings.epochs)))
        if trainer.is_global_zero:
            require_readable(paths)
        images = TrainingImages(paths, task.transform, settings.seed, labels, _SOURCE_PER_VIEW * settings.size)
        loader = self._loader(images, task, trainer, done)
        self.folder.mkdir(parents=True, exist_ok=True)
        if trainer.is_global_zero:
            if not done:
                make_room(self.folder, "pretraining history", self.folder / "history.json", option="folder")
            start = f"Resuming after epoch {done}" if done else "Starting"
            hardware = f"{trainer.world_size} x {self.device.type}"
            print(f"{start}: {len(paths)} images, {len(loader)} steps an epoch, on {hardware}", flush=True)
            if self.device.type == "cpu" and "16" in trainer.precision and not cpu_has_bfloat16():
                print(_SLOW_BFLOAT16, file=sys.stderr)
        with _plain_endings(trainer, settings.batch_size):
            trainer.fit(task, loader, ckpt_path=self.checkpoint if done else None)
        return trainer

    def _trainer(self, task: Task, history: HistoryCallback, last_epoch: int) -> Trainer:
        _quieten_lightning()
        devices, nodes = self._layout()
        callbacks: list[Callback] = [history]
        if sys.stdout.isatty():
            callbacks.append(EpochBar())
        plugins: list[Any] = [AtomicCheckpointIO()]
        if devices * nodes > 1 and self.device.type == "cuda":  # torch synchronises no batch norm on CPUs
            plugins.append(TimmLayerSync())
        if os.environ.get("SLURM_NTASKS") == "1" and "TORCHELASTIC_RUN_ID" not in os.environ:
            plugins.append(LightningEnvironment())  # or Lightning would leave starting the processes to SLURM
        try:
            return Trainer(
                accelerator=self.device.type,
                devices=devices,
                num_nodes=nodes,
                strategy="ddp" if devices * nodes > 1 else "auto",
                use_distributed_sampler=False,
                precision=self.precision,
                max_epochs=last_epoch,
                default_root_dir=self.folder,
                callbacks=callbacks,
                plugins=plugins,
                logger=False,
                enable_checkpointing=False,
                enable_model_summary=False,
                enable_progress_bar=sys.stdout.isatty(),
            )
        except (MisconfigurationException, ValueError) as error:
            raise InputError(str(error)) from error

    def _layout(self) -> tuple[int, int]:
        """Processes on each node, and nodes: as given, else as torchrun started them, else one for each GPU."""
        started_here = int(os.environ.get("LOCAL_WORLD_SIZE", 0))
        if started_here:
            return self.devices or started_here, self.num_nodes or int(os.environ["WORLD_SIZE"]) // started_here
        present = CUDAAccelerator.auto_device_count() if self.device.type == "cuda" else 1
        return self.devices or present, self.num_nodes or 1

    def _loader(self, images: TrainingImages, task: Task, trainer: Trainer, first_epoch: int) -> DataLoader:
        batch_size, processes = task.settings.batch_size, trainer.world_size
        if batch_size > len(images):
            raise InputError(f"A batch of {batch_size} is larger than the {len(images)} images: lower --batch-size")
        if batch_size % processes or batch_size < 2 * processes:
            raise InputError(f"--batch-size {batch_size} must split evenly over {processes} processes, 2 or more each")
        sampler = EpochSampler(images, processes, trainer.global_rank, seed=task.settings.seed, drop_last=True)
        sampler.set_epoch(first_epoch)  # on resuming, Lightning starts the workers before it sets the epoch
        workers = self.worker_count(trainer.num_devices)
        return DataLoader(
            images,
            batch_size // processes,
            sampler=sampler,
            drop_last=True,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=self.device.type == "cuda",
        )


@contextmanager
def _plain_endings(trainer: Trainer, batch_size: int) -> Iterator[None]:
    """Left alone, Lightning exits in silence: with 1 after Ctrl-C, and after SIGTERM with 0, as if it had finished."""
    try:
        yield
    except SystemExit as stop:
        if trainer.received_sigterm:
            raise SystemExit(128 + signal.SIGTERM) from None
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    except torch.cuda.OutOfMemoryError as error:
        advice = "lower --batch-size, use more --devices, or add --precision bf16-mixed"
        raise InputError(f"The GPU has too little memory for a batch of {batch_size}: {advice}") from error


def _quieten_lightning() -> None:
    """Its banners and tips are for those who write the `Trainer` call."""
    for package in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(package).setLevel(logging.WARNING)
    disable_possible_user_warnings()
    warnings.filterwarnings("ignore", category=FutureWarning, module="pytorch_lightning")


class AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        with atomic_file(path) as file:
            torch.save(checkpoint, file)

    def load_checkpoint(self, path: str | Path, *_: Any, **__: Any) -> dict[str, Any]:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        states = checkpoint["callbacks"]
        if "Journal" in states:  # Lightning files a state under its class's name, and this was the name in 0.1
            states[HistoryCallback.__qualname__] = states.pop("Journal")
        return checkpoint


class EpochBar(RichProgressBar):
    def _get_train_description(self, current_epoch: int) -> str:
        return f"Epoch {current_epoch + 1}"  # Lightning counts from 0, the history from 1


class HistoryCallback(Callback):
    """Leaves a checkpoint, the history and a line of progress after each epoch."""

    def __init__(self, folder: Path, settings: Training, images: int, digest: str) -> None:
        self._folder = folder
        self._settings = settings
        self._images = images
        self._digest = digest
        self._split = SPLIT_VERSION
        self._epochs: list[dict[str, float]] = []
        self._start = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"epochs": self._epochs, "images": self._images, "digest": self._digest, "split_version": self._split}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if (images := state_dict.get("images", self._images)) != self._images:
            raise InputError(f"The run to resume was trained on {images} images, but --data has {self._images}")
        if state_dict.get("digest", self._digest) != self._digest:
            raise InputError("The run to resume was trained on other images than those in --data")
        self._epochs, self._split = state_dict["epochs"], state_dict.get("split_version", 1)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        epoch, seconds = trainer.current_epoch + 1, time.perf_counter() - self._start
        loss, spread = (trainer.callback_metrics[name].item() for name in ("loss", "spread"))
        if not math.isfinite(loss) or not all(value.isfinite().all() for value in pl_module.parameters()):
            sign = "The weights stopped being finite" if math.isfinite(loss) else f"The loss became {loss}"
            raise InputError(f"{sign} in epoch {epoch}, which is not saved: try a lower --lr")
        lr = trainer.optimizers[0].param_groups[0]["lr"]
        self._epochs.append({"epoch": epoch, "loss": loss, "spread": spread, "lr": lr, "seconds": seconds})
        trainer.save_checkpoint(self._folder / LAST)
        if trainer.is_global_zero:
            history = {"version": _HISTORY_VERSION, "settings": self._settings.as_dict(), "epochs": self._epochs}
            write_json(self._folder / "history.json", history)
            line = f"Epoch {epoch}/{self._settings.epochs}: loss {loss:.4f}, spread {spread:.3f}, {seconds:.0f} s"
            print(line, flush=True)


class TimmLayerSync(LayerSync):
    """Batch norm over all GPUs. Lightning's own conversion drops the activation that timm keeps inside some norms."""

    def apply(self, model: nn.Module) -> nn.Module:
        return convert_sync_batchnorm(model)

    def revert(self, model: nn.Module) -> nn.Module:
        return model  # in evaluation mode, a synchronised norm is a plain one
