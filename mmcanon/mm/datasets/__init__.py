"""Datasets for MMPretrain."""

from ._class_folders import ClassFolders
from ._eu_moths import EUMoths
from ._nabirds import NABirds

__all__ = ["ClassFolders", "EUMoths", "NABirds"]
