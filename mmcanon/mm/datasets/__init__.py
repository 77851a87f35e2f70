"""Datasets for MMPretrain."""

from ._class_folders import ClassFolders
from ._eu_moths import EUMoths
from ._image_check import require_sound_images
from ._imagenet_e import ORIGINAL, ImageNetE
from ._leaves import leaf_datasets
from ._nabirds import NABirds
from ._split_dataset import SplitDataset
from ._voc360 import VOC360

__all__ = [
    "ORIGINAL",
    "VOC360",
    "ClassFolders",
    "EUMoths",
    "ImageNetE",
    "NABirds",
    "SplitDataset",
    "leaf_datasets",
    "require_sound_images",
]
