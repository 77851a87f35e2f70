"""The images that a command was given, and a place for a picture of each."""

import os
from pathlib import Path

from mmcanon.errors import InputError

_KEPT_SUFFIXES = (".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def picture_paths(given: list[Path], folder: Path) -> dict[Path, Path]:
    """Each image once, and where its picture goes. Sub-folders are kept, so that equal names do not collide."""
    from mmcanon.files import image_fault, image_files, refuse_faults

    images: dict[Path, Path] = {}
    for path in (path.expanduser() for path in given):
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{path} lies where the pictures would be written; choose another --out")
        for image in image_files(path) if path.is_dir() else [path]:
            images.setdefault(image.parent.resolve() / image.name, image)
    if not images:
        raise InputError(f"There are no images in {', '.join(map(str, given))}")
    if all(map(image_fault, images.values())):  # so no model need be loaded
        refuse_faults([f"{image} {image_fault(image)}" for image in images.values()])
    common = os.path.commonpath([place.parent for place in images])
    targets = {image: folder / place.relative_to(common) for place, image in images.items()}
    return {image: to if to.suffix.lower() in _KEPT_SUFFIXES else Path(f"{to}.jpg") for image, to in targets.items()}
