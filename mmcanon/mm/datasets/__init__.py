"""Datasets for MMPretrain."""

from ._class_folders import ClassFolders
from ._eu_moths import EUMoths
from ._imagenet_e import IMAGENET_E_ORIGINALS, ImageNetE
from ._leaves import image_folder, leaf_datasets, require_readable_images, sample_key, training_digest
from ._nabirds import NABirds
from ._split_dataset import SplitDataset
from ._voc360 import VOC360

__all__ = [
    "IMAGENET_E_ORIGINALS",
    "VOC360",
    "ClassFolders",
    "EUMoths",
    "ImageNetE",
    "NABirds",
    "SplitDataset",
    "image_folder",
    "leaf_datasets",
    "require_readable_images",
    "sample_key",
    "training_digest",
]
