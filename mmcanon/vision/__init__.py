"""Möbius views and camera tilts for torchvision v2, PIL and batches on any device. None of it needs the MM stack.

The Möbius views are those of Chhipa et al., "Möbius Transform for Mitigating Perspective Distortions in
Representation Learning", who call them MPD.
"""

from ._batch import RandomBatchHomography, RandomBatchMobius, warp_batch, warp_batch_homography
from ._transforms import RandomHomography, RandomHomographyResizedCrop, RandomMobius, RandomMobiusResizedCrop

__all__ = [
    "RandomBatchHomography",
    "RandomBatchMobius",
    "RandomHomography",
    "RandomHomographyResizedCrop",
    "RandomMobius",
    "RandomMobiusResizedCrop",
    "warp_batch",
    "warp_batch_homography",
]
