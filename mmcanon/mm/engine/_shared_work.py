"""Long passes over the training set. The processes share them, and a frozen network's outlast an interruption."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.dataset import default_collate
from mmengine.dist import all_gather_object, get_dist_info
from mmengine.runner import Runner
from safetensors.torch import load, save
from torch import Tensor
from torch.utils.data import DataLoader

from mmcanon import __version__
from mmcanon.canon.fitting import quick_precision
from mmcanon.files import write_bytes
from mmcanon.mm.datasets import leaf_datasets, sample_key

from ._access import bare_model

_FOLDER = ".feature-cache"
_SETTINGS = ("model", "data_preprocessor", "custom_hooks", "train_dataloader", "val_dataloader", "test_dataloader")
_SECONDS_BETWEEN_LINES = 30


class SharedWork:
    """The parts of the work are dealt out among the processes. Each gets all the results, in order."""

    def map(self, function: Callable[[Any], Any], parts: Sequence[Any]) -> Iterator[Any]:
        """They meet after every part, so none waits for long. NCCL gives up after ten minutes."""
        rank, world_size = get_dist_info()
        for start in range(0, len(parts), world_size):
            number = start + rank
            own = [self._result(function, parts[number], number)] if number < len(parts) else []
            for results in all_gather_object(own):
                yield from results

    def map_batches(self, function: Callable[[Any], Tensor], samples: Any, size: int, workers: int) -> Tensor:
        """One row for each sample, on the CPU. The batches do not depend on how many processes there are."""
        rank, world_size = get_dist_info()
        batches = [list(range(start, min(start + size, len(samples)))) for start in range(0, len(samples), size)]
        due = [batches[number] for number in range(rank, len(batches), world_size) if self._is_due(number)]
        loaded = iter(DataLoader(samples, batch_sampler=due, num_workers=workers, collate_fn=default_collate))
        rows = torch.cat(list(self.map(lambda _: function(next(loaded)).cpu(), batches)))
        if len(rows) != len(samples):
            raise RuntimeError("The processes disagree on the size of the training set")
        return rows

    def _is_due(self, number: int) -> bool:
        return True

    def _result(self, function: Callable[[Any], Any], part: Any, number: int) -> Any:
        return function(part)


class KeptWork(SharedWork):
    """One pass of the scorer's frozen network, whose parts stay in the work folder until training has ended.

    A part is used again only if the settings, the seed, the files, the frozen weights and `inputs` are the same.
    """

    def __init__(self, runner: Runner, description: str, *inputs: Tensor) -> None:
        model: Any = bare_model(runner)
        settings = [runner.cfg.get(name) for name in _SETTINGS] if "model" in runner.cfg else runner.timestamp
        digest = hashlib.sha256(ascii([__version__, description, runner.seed, settings, *_stamps(runner)]).encode())
        for tensor in (*model.canonicalizer.state_dict().values(), *inputs):
            digest.update(tensor.cpu().numpy().tobytes())
        self._folder = Path(runner.work_dir, _FOLDER, digest.hexdigest()[:16])
        self._scorer, self._logger, self._description = model.canonicalizer.scorer, runner.logger, description

    def map(self, function: Callable[[Any], Any], parts: Sequence[Any]) -> Iterator[Any]:
        self._logger.info(self._description + (", going on from an earlier run" if self._folder.exists() else ""))
        last_line = time.monotonic()
        for number, result in enumerate(super().map(function, parts), start=1):
            if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                self._logger.info(f"{self._description}: {number / len(parts):.0%}")
                last_line = time.monotonic()
            yield result

    def _file(self, number: int) -> Path:
        return self._folder / f"{number}.safetensors"

    def _is_due(self, number: int) -> bool:
        return not self._file(number).exists()

    def _result(self, function: Callable[[Any], Any], part: Any, number: int) -> Tensor:
        if not self._is_due(number):
            return load(self._file(number).read_bytes())["values"]
        with torch.no_grad(), quick_precision(self._scorer):
            values = function(part).contiguous()
        write_bytes(self._file(number), save({"values": values}))
        return values


def forget_kept_work(runner: Runner) -> None:
    shutil.rmtree(Path(runner.work_dir, _FOLDER), ignore_errors=True)


def _stamps(runner: Runner) -> Iterator[object]:
    for leaf in leaf_datasets(runner.train_dataloader.dataset):
        for sample in map(leaf.get_data_info, range(len(leaf))):
            yield sample_key(sample, "")
            if os.path.isfile(path := sample.get("img_path") or ""):  # noqa: PTH113, it may be a URL
                status = Path(path).stat()
                yield status.st_size, status.st_mtime_ns, status.st_ctime_ns
