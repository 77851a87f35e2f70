"""Batches of pairs, each two images of one identity, and the one augmentation that a pair shares."""

import math
from collections import defaultdict
from collections.abc import Iterator
from logging import WARNING
from typing import Any

import numpy as np
import torch
from mmengine.dataset import DefaultSampler
from mmengine.logging import print_log
from mmpretrain.models import ClsDataPreprocessor
from torch.utils.data import Sampler

from mmcanon.errors import InputError
from mmcanon.geometry import Warp
from mmcanon.registry import DATA_SAMPLERS, MODELS


@DATA_SAMPLERS.register_module()
class PairBatchSampler(Sampler[list[int]]):
    """Batches in which images 0 and 1 show one identity, 2 and 3 another, and so on, with no identity twice.

    In an epoch each image leads one pair, as far as that fills whole batches. Its partner is another image of its
    identity, or itself if there is none. Only indices are dealt, so every epoch reaches persistent workers.

    Args:
        sampler: The loader's `DefaultSampler`, which supplies the dataset, the seed, the epoch and the rank.
        batch_size: The number of images in each process's batch: twice the pairs.
        across_cameras: Draw each partner from another `camera` than the leader's, where the identity has one.
    """

    def __init__(self, sampler: DefaultSampler, batch_size: int, across_cameras: bool = False) -> None:
        if not isinstance(sampler, DefaultSampler):
            raise InputError(f"PairBatchSampler needs sampler=DefaultSampler, not {type(sampler).__name__}")
        if batch_size < 4 or batch_size % 2:
            raise InputError(f"batch_size counts the images of two or more pairs: 4, 6, 8 and so on, not {batch_size}")
        images, self._cameras = defaultdict(list), []
        for index in range(len(sampler.dataset)):
            sample = sampler.dataset.get_data_info(index)
            images[sample["gt_label"]].append(index)
            self._cameras.append(sample.get("camera") if across_cameras else None)
        if len(images) < 2:
            raise InputError(f"Training needs two or more identities, but the data has {len(images)}")
        self.sampler = sampler
        self._images = list(images.values())
        self._pairs = min(batch_size // 2, len(images))
        self.batch_size = 2 * self._pairs
        if self.batch_size < batch_size:
            shrunk = f"batches hold {self.batch_size} images in place of {batch_size}"
            print_log(
                f"A batch takes one pair of each of the {len(images)} identities, so {shrunk}", "current", WARNING
            )
        self._counts = np.array([len(indices) for indices in self._images])
        self._batches = int(self._counts.sum()) // self._pairs
        # An identity can lead only one pair a batch, so a few large ones cannot fill the epoch by themselves.
        while (filled := int(self._counts.clip(max=self._batches).sum()) // self._pairs) < self._batches:
            self._batches = filled

    def __len__(self) -> int:
        return math.ceil(self._batches / self.sampler.world_size)

    def __iter__(self) -> Iterator[list[int]]:
        """Every process deals the same epoch and takes its share. The first batches repeat to even the shares."""
        random = np.random.default_rng([self.sampler.seed, self.sampler.epoch])
        pairs = [self._pairs_of(indices, random) for indices in self._images]
        batches = [[index for identity in chosen for index in next(pairs[identity])] for chosen in self._deal(random)]
        for step in range(len(self)):
            yield batches[(step * self.sampler.world_size + self.sampler.rank) % len(batches)]

    def _deal(self, random: np.random.Generator) -> Iterator[np.ndarray]:
        """The identities of each batch."""
        turns = random.multivariate_hypergeometric(self._counts.clip(max=self._batches), self._batches * self._pairs)
        for batches_left in range(self._batches, 0, -1):
            # The more turns are left, the likelier the next. An identity with one for every batch cannot wait.
            urgency = np.where(turns == batches_left, np.inf, turns / random.exponential(size=len(turns)))
            chosen = np.argpartition(urgency, -self._pairs)[-self._pairs :]
            turns[chosen] -= 1
            yield chosen

    def _pairs_of(self, indices: list[int], random: np.random.Generator) -> Iterator[tuple[int, int]]:
        """Each image with one from another camera or, failing that, with the next around a shuffled ring."""
        ring, cameras = random.permutation(indices).tolist(), self._cameras
        elsewhere = {own: [index for index in ring if cameras[index] != own] for own in {cameras[i] for i in ring}}
        partners = [
            others[random.integers(len(others))] if (others := elsewhere[cameras[leader]]) else neighbour
            for leader, neighbour in zip(ring, ring[1:] + ring[:1], strict=True)
        ]
        return zip(ring, partners, strict=True)


@MODELS.register_module()
class PairPreprocessor(ClsDataPreprocessor):
    """`ClsDataPreprocessor` that in training mirrors both images of a pair or neither, with any `gt_keypoints`.

    Flips of their own would hide what tells people apart, such as the side on which they carry a bag.
    """

    def __init__(self, flip_prob: float = 0.5, **kwargs: Any) -> None:
        if not 0 <= flip_prob <= 1:
            raise InputError(f"PairPreprocessor: flip_prob must lie in [0, 1], not {flip_prob}")
        super().__init__(**kwargs)
        self.flip_prob = flip_prob

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        batch = super().forward(data, training)
        if not training:
            return batch
        images = batch["inputs"]
        is_flipped = (torch.rand(len(images)) < self.flip_prob)[torch.arange(len(images)) // 2]
        batch["inputs"] = torch.where(is_flipped.to(images.device).view(-1, 1, 1, 1), images.flip(-1), images)
        for sample, flips in zip(batch["data_samples"], is_flipped.tolist(), strict=True):
            if flips and "gt_keypoints" in sample:
                flip = Warp.flip(images.shape[-2:])
                labels = flip.warp_labels(keypoints=sample.gt_keypoints, flip_indices=sample.get("flip_indices"))
                sample.gt_keypoints = np.asarray(labels.keypoints, np.float32)
        return batch
