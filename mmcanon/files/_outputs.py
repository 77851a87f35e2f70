"""The rule for every output: a command replaces only its own earlier output of the same kind, and keeps that aside.

Each kind is known by its content or by a file beside it, so outputs of earlier releases are known too. Some of these
signs could mislead, which is one reason why what they match is put aside and not deleted.
"""

import filecmp
import itertools
import os
import pickletools
import re
import shutil
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from mmcanon.errors import InputError

from ._text import read_json
from ._writing import EarlierRun

# Hidden files in the folders of the commands whose pictures do not show who made them.
PREDICTIONS_MARK = ".mmcanon-predictions"
SHOWN_MARK = ".mmcanon-shown"
DEMO_MARK = ".mmcanon-demo"
SHEET_LIST = ".mmcanon-sheets.json"  # for each sheet of `explain`, its image; both paths start at the list's folder

SHEET_SOFTWARE = "mmcanon contact sheet"  # an editor puts its own name in this tag
_HEAD = 2**16  # bytes, within which a text file shows its kind
_METRIC = r"[\w-]+/[\w/@ -]+(\.\d+)?"  # such as accuracy/top1 or accuracy/top1_thr-0.50
_SAMPLE_FIELDS = {"sample_idx", "pred_score", "pred_points", "embedding"}
_LOCAL_FOLDERS = re.compile(r"""(?<![^\s=:'"])(?!//)(?:/|~/|\.\.[/\\]|[A-Za-z]:\\)(?=\S)(?:.*[/\\](?=.))?""")


def is_own(kind: str, path: Path) -> bool:
    recognise = _KINDS[kind]
    with suppress(Exception):  # a user's file may break any reader in any way
        return (path.is_file() or path.is_dir()) and bool(recognise(path))
    return False


def require_own(kind: str, *paths: Path, option: str = "--out") -> None:
    """Refuse to write where something else lies. Commands ask before they start their work."""
    for path in paths:
        if os.path.lexists(path) and not is_own(kind, path):
            raise InputError(f"{path} exists, and is not an earlier {kind} of mmcanon's: choose another {option}")


def make_room(folder: Path, kind: str, *paths: Path, option: str = "--out") -> None:
    """Move the earlier outputs at these places below `folder` aside, and say so."""
    require_own(kind, *paths, option=option)
    earlier = EarlierRun(folder)
    earlier.move(*paths)
    if earlier.note:
        print(earlier.note)


@contextmanager
def keeping_earlier(file: Path) -> Iterator[None]:
    """For a block that replaces one file. A copy of it is kept aside, unless the block leaves it the same."""
    if not file.is_file():
        yield
        return
    earlier = EarlierRun(file.parent)
    earlier.copy(file)
    try:
        yield
    finally:
        filecmp.clear_cache()
        if filecmp.cmp(file, earlier.path / file.name, shallow=False):
            shutil.rmtree(earlier.path)
            with suppress(OSError):
                earlier.path.parent.rmdir()
        else:
            print(earlier.note)


def own_outputs(folder: Path, names: Collection[str]) -> set[Path]:
    """The pictures, and folders of them, that mmcanon wrote here and that are no data. `names` are the folder's."""
    own = set()
    for name in filter(_ANY_PLACE.fullmatch, names):
        if any(re.fullmatch(place, name) and is_own(kind, folder / name) for kind, place in _PLACES.items()):
            own.add(folder / name)
    if SHOWN_MARK in names:
        own.update(shown_pictures(folder))
    if SHEET_LIST in names:
        own |= {folder / name for name in listed_sheets(folder)}
    elif folder.name == "explanations":  # the usual --out, from before there was a list
        own |= {folder / name for name in names if is_own("sheet", folder / name)}
    return own


def shown_pictures(folder: Path) -> list[Path]:
    """The files that are named as `test --show-dir` names them: for a sample's number or its file."""
    return [path for path in folder.glob("*_0.png") if re.fullmatch(r"(\d+|.+\.[A-Za-z]{3,4})_0", path.stem)]


def listed_sheets(folder: Path) -> dict[str, str]:
    with suppress(InputError, KeyError, TypeError, ValueError):
        return dict(read_json(folder / SHEET_LIST)["sheets"])
    return {}


def is_untouched_sheet(path: Path) -> bool:
    with suppress(OSError), Image.open(path) as image:
        return Image.Image.getexif(image).get(ExifTags.Base.Software) == SHEET_SOFTWARE
    return False


def without_local_paths(value: Any) -> Any:
    """For what is shared: `/home/me/data` becomes `.../data`, in a text with one path or in a container of such."""
    if isinstance(value, dict):
        return {key: without_local_paths(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [without_local_paths(part) for part in value]
    return _LOCAL_FOLDERS.sub(".../", value) if isinstance(value, str) else value


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD)


def _has_keys(path: Path, *keys: str) -> bool:
    return path.is_file() and read_json(path).keys() >= set(keys)


def _is_sheet(path: Path) -> bool:
    """Without the tag: a white margin all round, and a caption at the start of the first row."""
    if is_untouched_sheet(path):
        return True
    with Image.open(path) as image:
        if image.getexif().get(ExifTags.Base.Make):
            return False
        grey = np.asarray(image.convert("L"))
    margins = grey[:7], grey[-7:], grey[:, :7], grey[:, -7:]
    return all(margin.mean() > 250 for margin in margins) and grey[8:24, 8:24].min() < 128


def _is_test_result(path: Path) -> bool:
    """Metrics or predictions. A pickle is read as a list of words, and never loaded."""
    if path.suffix in (".pkl", ".pickle"):
        with path.open("rb") as file:
            words = [word for _, word, _ in itertools.islice(pickletools.genops(file), 2000) if isinstance(word, str)]
        return bool(re.fullmatch(_METRIC, words[0]) or _SAMPLE_FIELDS.intersection(words))
    return bool(re.match(rf'(\{{\s*")?{_METRIC}"?:\s+[-\d\[.N]'.encode(), _head(path)))


def _is_backbone(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive, archive.open(archive.namelist()[0]) as file:
        words = (word for _, word, _ in pickletools.genops(file) if isinstance(word, str))
        return list(itertools.islice(words, 3)) == ["meta", "version", "backbone"]


def _is_part_of_a_run(path: Path) -> bool:
    match path.name:
        case "last_checkpoint":
            return bool(re.fullmatch(rb".+\.pth\s*", _head(path)))
        case "verdict.json":
            return _has_keys(path, "found", "evidence")
        case "history.json":
            return _has_keys(path, "version", "losses", "validations")
        case "report.html":
            return b"<title>Training of " in _head(path)
        case "bootstrap":
            return all(re.fullmatch(r"epoch_\d+\.png|\..+", child.name) for child in path.iterdir())
    if path.is_dir():  # of a log
        return (path / f"{path.name}.log").is_file()
    return all(word in path.read_bytes() for word in (b"mmcanon.Runner", b"work_dir"))  # the saved config


_KINDS: dict[str, Callable[[Path], object]] = {
    "aligned copy": lambda path: _has_keys(path.with_name("align.json"), "version", "settings"),
    "backbone": _is_backbone,
    "canonicalizer": lambda path: _head(path).startswith(b'{"__metadata__":{"mmcanon.canonicalizer"', 8),
    "demo": lambda path: any((path.parent / name).exists() for name in (DEMO_MARK, "plain/tiny_specimens_vanilla.py")),
    "distorted set": lambda path: _has_keys(path.with_name("manifest.json"), "version", "settings", "complete"),
    "measurement": lambda path: _has_keys(path.with_name("results.json"), "version", "suite", "clean"),
    "picture of a test": lambda path: "." in path.stem or path.with_name(SHOWN_MARK).exists(),
    "prediction": lambda path: path.with_name(PREDICTIONS_MARK).exists(),
    "pretraining history": lambda path: _has_keys(path, "settings", "epochs"),
    "sheet": _is_sheet,
    "test result": _is_test_result,
    "training run": _is_part_of_a_run,
}
# The names under which each kind holds pictures.
_PLACES = {
    "aligned copy": "aligned|oriented",
    "demo": r"specimens|polar\.png",
    "distorted set": "PD-[A-Z]+",
    "measurement": r"(polar|aligned)\.png",
    "prediction": "pictures",
    "sheet": r"preview\.png",
    "training run": r"bootstrap|\d{8}_\d{6}",
}
_ANY_PLACE = re.compile("|".join(_PLACES.values()))
