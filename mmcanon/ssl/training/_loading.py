"""Training batches that depend on the seed and the epoch alone, not on workers, processes or a resume."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightly.transforms.utils import IMAGENET_NORMALIZE
from PIL import Image
from torch.utils.data import Dataset, DistributedSampler
from torchvision.transforms import v2

from mmcanon.files import read_image


def seed_of(*place: int) -> int:
    return int(np.random.SeedSequence(place).generate_state(1)[0])


def normalised(*steps: Callable[..., Any]) -> v2.Compose:
    """These steps on a PIL image, and then the tensor that Lightly's views end in."""
    to_tensor = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True)]
    return v2.Compose([*steps, *to_tensor, v2.Normalize(**IMAGENET_NORMALIZE)])


class TrainingImages(Dataset):
    """Indexed by (epoch, index). Without labels, all are 0."""

    def __init__(
        self,
        paths: Sequence[Path],
        transform: Callable[..., Any],
        seed: int,
        labels: Sequence[int] | None = None,
        least_side: int | None = None,
    ) -> None:
        # Arrays, because forked workers end up copying every Python object that they touch.
        self._paths = np.array([bytes(path) for path in paths])
        self._labels = np.zeros(len(paths), int) if labels is None else np.array(labels)
        self._transform = transform
        self._seed = seed
        self._least_side = least_side

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, key: tuple[int, int]) -> tuple[Any, int]:
        _, index = key
        seed = seed_of(self._seed, *key)
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed_of(seed))  # Lightly's blur and solarisation draw from NumPy
        image = Image.fromarray(read_image(os.fsdecode(self._paths[index]), self._least_side))
        return self._transform(image), int(self._labels[index])


class EpochSampler(DistributedSampler):
    """Sends the epoch along with each index, which is how it reaches persistent workers."""

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return ((self.epoch, index) for index in super().__iter__())
