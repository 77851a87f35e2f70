"""Which images are trained on and which are scored: by the user's folders, or else by lot."""

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mmcanon.errors import InputError

from ._folders import image_files, sub_folders
from ._paths import path_key

SPLIT_VERSION = 2  # releases 0.1 and 0.2 had 1

_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
_WORDS = "train|training|val|valid|validation|test|testing|eval|holdout|query|gallery"
# Loose images in train/, valid/ or test_tube/ may well be a class. Folders within them make it unlikely.
_SPLIT_OF_IMAGES = re.compile(r"(val|validation|test|testing|holdout)[ _-]?(set|data|images|\d*)", re.IGNORECASE)
_SPLIT_OF_FOLDERS = re.compile(rf"(.*[ _-])?({_WORDS})(set|data|images|[ _\d-].*)?", re.IGNORECASE)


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


def refuse_splits_within(root: Path) -> None:
    """For a folder that is about to be taken whole, since it has no train/."""
    for child in sub_folders(root):
        pattern = _SPLIT_OF_FOLDERS if sub_folders(child) else _SPLIT_OF_IMAGES
        if pattern.fullmatch(child.name) and image_files(child):
            raise InputError(
                f"{child} is named like a split, but would be mixed with the other images. Put the training images "
                "in train/, with any val/ and test/ beside it, or give the folder of one split"
            )


def _named_splits(root: Path) -> dict[str, Path]:
    present = {child.name.lower(): child for child in sub_folders(root)}
    return {split: present[name] for split, names in _NAMES.items() for name in names if name in present}


@dataclass
class HoldOut:
    """Each name draws a lot of its own, so what is trained on stays so when other names are added.

    Args:
        fraction: A lot below this is held out.
        seed: With the name, this decides the lot.
        version: 1 holds out the exact share with the lowest lots, which new names shift.
        spared: Low lots that a run trained on all the same, lest their group have too few. `choose` adds to it.
    """

    fraction: float = 0.2
    seed: int = 0
    version: int = SPLIT_VERSION
    spared: set[float] = field(default_factory=set)

    def choose(self, group: Collection[Path], folder: Path, *, least: int = 1) -> set[Path]:
        """Those to hold out, by their paths from `folder`. Each side gets `least`, and training comes first."""
        names = {path: path_key(path.relative_to(folder) if path.is_relative_to(folder) else path) for path in group}
        lots = {path: self.lot(name) for path, name in names.items()}
        ranked = sorted(group, key=lots.__getitem__)
        drawn = sum(lot < self.fraction for lot in lots.values())
        wanted = max(round(self.fraction * len(group)) if self.version == 1 else drawn, least)
        count = max(min(wanted, len(group) - least), 0)
        self.spared.update(lots[path] for path in ranked[count:wanted])
        return {path for path in ranked[:count] if lots[path] not in self.spared}

    def lot(self, name: str) -> float:
        digest = hashlib.sha256(f"{self.seed}:{name}".encode(errors="surrogateescape")).digest()
        return int.from_bytes(digest, "big") / 2**256

    def divide(self, classes: Mapping[str, list[Path]], folder: Path) -> tuple[dict[str, list[Path]], ...]:
        """Each class's images to train on, and each class's held-out images."""
        unseen = {path for paths in classes.values() for path in self.choose(paths, folder)}
        return tuple(
            {name: [path for path in paths if (path in unseen) == is_held_out] for name, paths in classes.items()}
            for is_held_out in (False, True)
        )
