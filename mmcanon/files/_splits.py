"""Which images of a user's folder are for training, and which are kept from it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from ._folders import image_files, sub_folders
from ._paths import identity

_FOLDER_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}


def split_folders(root: Path, *, allow_flat: bool = False) -> dict[str, Path]:
    """The folders of `'train'`, and of `'val'` and `'test'` if they exist. Without a training folder, `root` is that.

    A folder named "train" that holds only images is a class, perhaps beside "bus". With `allow_flat` it is a split
    without labels, unless a folder beside it that is no split holds images too.
    """
    found = _named_splits(root)
    others = (child for child in sub_folders(root) if child not in found.values())
    if "train" in found and (sub_folders(found["train"]) or (allow_flat and not any(map(image_files, others)))):
        return found
    return {"train": root}


def nested_split_folders(root: Path) -> dict[str, Path]:
    """As `split_folders` without classes: the splits may also lie in `images/`, and other folders beside them."""
    for parent in (root, *(child for child in sub_folders(root) if child.name.lower() == "images")):
        found = {split: folder for split, folder in _named_splits(parent).items() if image_files(folder)}
        if "train" in found and len(found) > 1:
            return found
    return split_folders(root, allow_flat=True)


def _named_splits(root: Path) -> dict[str, Path]:
    present = {child.name.lower(): child for child in sub_folders(root)}
    return {split: present[name] for split, names in _FOLDER_NAMES.items() for name in names if name in present}


def held_out(paths: Sequence[Path], folder: Path, fraction: float = 0.2, seed: int = 0) -> list[Path]:
    """A share of one class's images: at least one, and never all. Their paths below `folder` and the seed decide."""

    def lot(path: Path) -> bytes:
        return hashlib.sha256(f"{seed}:{identity(path.relative_to(folder))}".encode(errors="surrogateescape")).digest()

    return sorted(paths, key=lot)[: min(max(round(fraction * len(paths)), 1), len(paths) - 1)]
