"""Datasets for MMPretrain."""

from ._class_folders import ClassFolders
from ._eu_moths import EUMoths
from ._imagenet_e import ImageNetE
from ._nabirds import NABirds
from ._voc360 import VOC360

__all__ = ["VOC360", "ClassFolders", "EUMoths", "ImageNetE", "NABirds"]
