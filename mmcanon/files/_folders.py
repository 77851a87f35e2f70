"""Finding images, classes and splits in folders that also hold other things."""

import hashlib
import os
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from mmcanon.errors import InputError, InputWarning

from ._paths import name_some, path_key
from ._writing import EARLIER_RUNS

IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .hif .jfif .jp2 .jpe .jpeg .jpg .pbm .pgm .png .pnm .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
PREDICTIONS_MARK = ".mmcanon-predictions"  # in each folder that `mmcanon predict` has written to

# Labels, notes and side files, which nobody expects to be taken for photos.
_COMPANIONS = frozenset(
    ".aae .csv .db .html .ini .json .list .log .mat .md .npy .py .tsv .txt .xlsx .xml .xmp .yaml .yml".split()  # noqa: SIM905
)
_STRAYS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found", EARLIER_RUNS)
_SPLIT_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}


def files_below(folder: Path) -> list[Path]:
    """In the same order on every system. Hidden files and folders are left out, and so are drawn predictions."""
    _require_folder(folder)
    found = []
    for parent, children, names in os.walk(folder, onerror=_name_unreadable, followlinks=True):
        drawn = "pictures" if PREDICTIONS_MARK in names else None
        children[:] = [name for name in children if name != drawn and not _is_stray(name)]
        children[:] = [name for name in children if not _leads_back(Path(parent, name))]
        found += [Path(parent, name) for name in names if not _is_stray(name)]
    return sorted(found, key=path_key)


def image_files(folder: Path) -> list[Path]:
    """All images below `folder`. A warning names the other files that might be photos, such as raw ones."""
    files = files_below(folder)
    known = IMAGE_SUFFIXES | _COMPANIONS
    _name_skipped([path for path in files if path.suffix.lower() not in known], "not an image format that can be read")
    return [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]


def sub_folders(folder: Path) -> list[Path]:
    """In sorted order, without the hidden ones."""
    _require_folder(folder)
    return sorted((child for child in folder.iterdir() if child.is_dir() and not _is_stray(child.name)), key=path_key)


def class_folders(folder: Path) -> dict[str, list[Path]]:
    """The images of each sub-folder that holds any, by the sub-folder's name, in sorted order."""
    children, found = sub_folders(folder), defaultdict(list)
    if closed := [child for child in children if not os.access(child, os.R_OK | os.X_OK)]:
        raise InputError(f"The class folder {closed[0]} cannot be read: permission denied")
    for image in image_files(folder):
        found[image.parts[len(folder.parts)]].append(image)
    classes = {path_key(child.name): found.pop(child.name) for child in children if child.name in found}
    if classes:
        _name_skipped([child for child in children if path_key(child.name) not in classes], "no images, so no class")
        _name_skipped([images[0] for images in found.values()], "not in a class folder")
    return classes


def bare_stem(path: str | Path) -> str:
    """The name without its image suffixes, of which `a.jpg.jpg` has two."""
    name = PurePosixPath(path.name if isinstance(path, Path) else path)
    while name.suffix.lower() in IMAGE_SUFFIXES:
        name = PurePosixPath(name.stem)
    return name.name


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name in _STRAYS


def _leads_back(folder: Path) -> bool:
    """Whether it is a link to a folder that it lies in, which would list the same images over and over."""
    return folder.is_symlink() and any(map(folder.samefile, Path(os.path.normpath(folder.absolute())).parents))


def _require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")


def _name_unreadable(error: OSError) -> None:
    _name_skipped([error.filename], error.strerror or "unreadable")


def _name_skipped(paths: Sequence[Path], reason: str) -> None:
    if paths:
        warnings.warn(f"Left out ({reason}): {name_some(paths, most=20)}", InputWarning, stacklevel=3)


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
    return {split: present[name] for split, names in _SPLIT_NAMES.items() for name in names if name in present}


def held_out(paths: Sequence[Path], folder: Path, fraction: float = 0.2, seed: int = 0) -> list[Path]:
    """A share of one class's images: at least one, and never all. Their paths below `folder` and the seed decide."""

    def lot(path: Path) -> bytes:
        return hashlib.sha256(f"{seed}:{path_key(path.relative_to(folder))}".encode(errors="surrogateescape")).digest()

    return sorted(paths, key=lot)[: min(max(round(fraction * len(paths)), 1), len(paths) - 1)]
