"""Datasets for MMPretrain."""

from ._class_folders import ClassFolders
from ._leaves import image_folder, leaf_datasets, require_readable_images, sample_key, spared_lots, training_digest
from ._published import IMAGENET_E_ORIGINALS, VOC360, EUMoths, ImageNetE, NABirds
from ._split_dataset import SplitDataset
