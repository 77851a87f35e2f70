"""What a run leaves behind after each epoch: a checkpoint, its history and a line of progress."""

import math
import time
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import RichProgressBar
from pytorch_lightning.plugins import TorchCheckpointIO

from mmcanon.errors import InputError
from mmcanon.files import atomic_file, write_json
from mmcanon.ssl._checkpoints import LAST
from mmcanon.ssl._settings import Training

_FORMAT_VERSION = 1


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
    def __init__(self, folder: Path, settings: Training, images: int, digest: str) -> None:
        self._folder = folder
        self._settings = settings
        self._images = images
        self._digest = digest
        self._epochs: list[dict[str, float]] = []
        self._start = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"epochs": self._epochs, "images": self._images, "digest": self._digest}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if (images := state_dict.get("images", self._images)) != self._images:
            raise InputError(f"The run to resume was trained on {images} images, but --data has {self._images}")
        if state_dict.get("digest", self._digest) != self._digest:
            raise InputError("The run to resume was trained on other images than those in --data")
        self._epochs = state_dict["epochs"]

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
            history = {"version": _FORMAT_VERSION, "settings": self._settings.as_dict(), "epochs": self._epochs}
            write_json(self._folder / "history.json", history)
            line = f"Epoch {epoch}/{self._settings.epochs}: loss {loss:.4f}, spread {spread:.3f}, {seconds:.0f} s"
            print(line, flush=True)
