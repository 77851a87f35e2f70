"""Möbius perspective distortion for torchvision v2, PIL and batches on any device. None of it needs the MM stack."""

from ._batch import RandomBatchMobius, warp_batch
from ._transforms import RandomMobius, RandomMobiusResizedCrop

__all__ = ["RandomBatchMobius", "RandomMobius", "RandomMobiusResizedCrop", "warp_batch"]
