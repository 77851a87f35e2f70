"""Finding images in folders that also hold other things."""

import os
from pathlib import Path

from mmcanon.errors import InputError

from ._paths import identity

IMAGE_SUFFIXES = frozenset({".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def _leads_back(folder: Path) -> bool:
    """Whether it is a link to a folder that it lies in, which would list the same images over and over."""
    return folder.is_symlink() and any(map(folder.samefile, Path(os.path.normpath(folder.absolute())).parents))


def _require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")


def image_files(folder: Path, suffixes: frozenset[str] = IMAGE_SUFFIXES) -> list[Path]:
    """All images below `folder`, in the same order on every system. Hidden files and folders are left out."""
    return files_below(folder, suffixes)


def files_below(folder: Path, suffixes: frozenset[str]) -> list[Path]:
    _require_folder(folder)
    found = []
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = [child for child in children if not _is_stray(child) and not _leads_back(Path(parent, child))]
        paths = (Path(parent, name) for name in names if not _is_stray(name))
        found += [path for path in paths if path.suffix.lower() in suffixes]
    return sorted(found, key=identity)


def sub_folders(folder: Path) -> list[Path]:
    """In sorted order, without the hidden ones."""
    _require_folder(folder)
    return sorted((child for child in folder.iterdir() if child.is_dir() and not _is_stray(child.name)), key=identity)


def class_folders(folder: Path) -> dict[str, list[Path]]:
    """The images of each sub-folder that holds any, by the sub-folder's name, in sorted order."""
    found = {identity(child.name): image_files(child) for child in sub_folders(folder)}
    return {name: images for name, images in found.items() if images}
