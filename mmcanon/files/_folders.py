"""Finding images and classes in folders that also hold other things."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from mmcanon.errors import InputError, InputWarning
from mmcanon.limits import MAX_FOLDER_DEPTH

from ._outputs import own_outputs
from ._paths import name_some, path_key
from ._writing import EARLIER_RUNS

IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .hif .jfif .jp2 .jpe .jpeg .jpg .pbm .pgm .png .pnm .ppm .tif .tiff .webp".split()  # noqa: SIM905
)

# Labels, notes and side files, which nobody expects to be taken for photos.
_COMPANIONS = frozenset(
    ".aae .csv .db .html .ini .json .list .log .mat .md .npy .pth .py .tsv .txt .xlsx .xml .xmp .yaml .yml".split()  # noqa: SIM905
)
# What systems, NAS boxes and synchronising programs leave among a user's folders, besides hidden ones.
_STRAYS = re.compile(
    r"__MACOSX|__pycache__|lost\+found|System Volume Information|RECYCLE[DR]|FOUND\.\d{3}|Network Trash Folder"
    r"|Temporary Items|TheVolumeSettingsFolder|\$RECYCLE\.BIN|\$Recycle\.Bin|[#@][Rr]ecycle|[#~][Ss]napshots?"
    rf"|@(eaDir|tmp|sharesnap|sharebin|SynoDrive|Recently-Snapshot|Transcode|__thumb|GMT-.*)|{EARLIER_RUNS}"
)


def files_below(folder: Path) -> list[Path]:
    """In the same order on every system, without hidden files, a system's folders or mmcanon's own outputs.

    An output folder that is itself asked for, and holds no other images, is read.
    """
    _require_folder(folder)
    ours = own_outputs(folder, [child.name for child in folder.iterdir()])
    found = _walk(folder, set(ours))
    if ours and not any(path.suffix.lower() in IMAGE_SUFFIXES for path in found):
        found = _walk(folder, set())
    return sorted(found, key=path_key)


def _walk(folder: Path, ours: set[Path]) -> list[Path]:
    found = []
    for place, children, names in os.walk(folder, onerror=_name_unreadable, followlinks=True):
        parent = Path(place)
        if len(parent.parts) - len(folder.parts) > MAX_FOLDER_DEPTH:
            top = Path(*parent.parts[: len(folder.parts) + 1])
            raise InputError(f"{top} holds folders that are nested more than {MAX_FOLDER_DEPTH} deep")
        if parent != folder:
            ours |= own_outputs(parent, [*children, *names])
        children[:] = [name for name in children if not _is_stray(name) and parent / name not in ours]
        children[:] = [name for name in children if not _leads_back(parent / name)]
        found += [path for name in names if not _is_stray(name) and (path := parent / name) not in ours]
    return found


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
    return name.startswith(".") or bool(_STRAYS.fullmatch(name))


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
