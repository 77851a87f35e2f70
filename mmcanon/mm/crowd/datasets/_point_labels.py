"""Finding each image's points, wherever in a folder an annotation tool has put them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np

from mmcanon.errors import InputError
from mmcanon.files import (
    PREDICTIONS_MARK,
    PointAnnotations,
    bare_stem,
    files_below,
    find_point_table,
    heads_by_image,
    image_files,
    path_key,
    read_heads,
    read_json,
    read_text,
)

from ._point_formats import coco_heads, read_json_heads

_READ = frozenset({".csv", ".json", ".tsv", ".txt"})
_NOT_READ = frozenset({".geojson", ".jsonl", ".mat", ".ndjson", ".npy", ".pnt", ".xls", ".xlsx", ".xml"})


class PointLabels:
    """The points of the images below `root`, from `source`, which is a file or a folder.

    A file named like an image holds that image's points. Any other may be a table or COCO file about many images.
    `unknown` lists the files that are neither.
    """

    def __init__(self, root: Path, source: Path) -> None:
        self._index = _ImageIndex(root, image_files(root))
        self._found: dict[Path, tuple[Path, Callable[[], PointAnnotations]]] = {}
        self._tabled_folders: set[Path] = set()
        self._with_points: list[Path] = []
        self.unknown: list[Path] = []
        paths = files_below(source) if source.is_dir() else [source]
        for path in (path for path in paths if path == source or path.suffix.lower() in _READ | _NOT_READ):
            if path != source and path.with_name(PREDICTIONS_MARK).exists() and path.stem in ("points", "counts"):
                continue  # a model's guesses are labels only if they are asked for by name
            if path.suffix.lower() in _NOT_READ:
                self._add_unknown(path, has_points=True)
            elif self._index.has_stem(path.stem):
                read = read_json_heads if path.suffix.lower() == ".json" else read_heads
                self._add(self._index.find(path.stem, path), path, partial(read, path))
            else:
                self._add_collection(path)

    def __contains__(self, image: Path) -> bool:
        return image in self._found

    def read(self, image: Path) -> PointAnnotations:
        return self._found[image][1]()

    def covered_by_table(self, image: Path) -> bool:
        """Whether a table covers its folder. Such a table has no row for an image with nobody in it."""
        return image.parent in self._tabled_folders

    def unparsed_file_mentions(self, images: Sequence[Path]) -> bool:
        """Whether a file that seems to hold points, but was not understood, names one of these images."""
        return any(image.name in text for text in map(read_text, self._with_points) for image in images)

    def _add_collection(self, path: Path) -> None:
        text = read_text(path)
        if path.suffix.lower() == ".json":
            content = read_json(path) if '"annotations"' in text else None
            if isinstance(content, dict) and {"images", "annotations"} <= content.keys():
                self._add_many(coco_heads(content, path), path)
            else:
                self._add_unknown(path, has_points=True)
        elif (table := find_point_table(path, text)) and "image" in table.names:
            self._tabled_folders.update(image.parent for image in self._add_many(heads_by_image(table), path))
        else:
            self._add_unknown(path, has_points=table is not None)

    def _add_unknown(self, path: Path, has_points: bool) -> None:
        self.unknown.append(path)
        if has_points:
            self._with_points.append(path)

    def _add_many(self, by_name: dict[str, PointAnnotations], source: Path) -> list[Path]:
        spellings = defaultdict(list)
        for name in by_name:
            spellings[self._index.find(name, source)].append(name)
        for image, names in spellings.items():
            if len(names) > 1 and (others := [name for name in names if not _is_path_of(name, image)]):
                raise self._index.missing(others[-1], source)
            self._add(image, source, partial(_joined, [by_name[name] for name in names]))
        return list(spellings)

    def _add(self, image: Path, source: Path, read: Callable[[], PointAnnotations]) -> None:
        if image in self._found:
            raise InputError(
                f"Both {self._found[image][0]} and {source} have points for {image}. "
                "Remove one, or name the file or folder to use with the dataset's annotations option"
            )
        self._found[image] = source, read


def _joined(parts: Sequence[PointAnnotations]) -> PointAnnotations:
    return replace(parts[0], points=np.concatenate([part.points for part in parts]))


class _ImageIndex:
    """Among images of the same name, points go to the one whose folders are named most like theirs."""

    def __init__(self, root: Path, images: Sequence[Path]) -> None:
        self._root = root
        self._folders = {image: _folders_of(image.relative_to(root)) for image in images}
        self._folder_names = {name for names in self._folders.values() for name in names}
        self._named: dict[tuple[str, str], list[Path]] = defaultdict(list)  # by stem, and one of their folders or none
        for image, names in self._folders.items():
            for name in {"", *names}:
                self._named[bare_stem(path_key(image.name)), name].append(image)

    def has_stem(self, name: str) -> bool:
        return (bare_stem(path_key(name)), "") in self._named

    def find(self, name: str, source: Path) -> Path:
        """The image that the label file `source` calls `name`."""
        written, stem = PurePosixPath(path_key(name)), bare_stem(path_key(name))
        told = _folders_of(written)
        place = _folders_of(source.relative_to(self._root)) if source.is_relative_to(self._root) else ()
        # A table's own name counts too, as in annotations/instances_train.json.
        clues = told, place, path_key(source.stem).split("_")
        hints = {folder for clue in clues for folder in clue}

        def likeness(image: Path) -> tuple[bool, int, int, bool]:
            folders, is_named = set(self._folders[image]), path_key(image.name) == written.name
            return self._folders[image] == told != (), len(folders & hints), -len(folders - hints), is_named

        groups = ([self._named[stem, folder] for folder in clue if (stem, folder) in self._named] for clue in clues)
        candidates = min(next(filter(None, groups), [self._named.get((stem, ""), [])]), key=len)
        ranked = sorted(candidates, key=likeness, reverse=True)
        if not ranked or self._is_elsewhere(ranked[0], written, told or place):
            raise self.missing(name, source)
        if len(ranked) > 1 and likeness(ranked[0]) == likeness(ranked[1]):
            raise InputError(f"{source} has points for {name}, which may be {ranked[0]} or {ranked[1]}")
        return ranked[0]

    def missing(self, name: str, source: Path) -> InputError:
        return InputError(f"{source} names the image {name}, which is missing below {self._root}")

    def _is_elsewhere(self, image: Path, written: PurePosixPath, clue: Sequence[str]) -> bool:
        """Whether the labels belong to a namesake in another folder, which has since been deleted."""
        told, own = _folders_of(written), self._folders[image]
        if self._folder_names.intersection(clue).difference(_folders_of(image)):
            return True
        # An absolute path is from another computer, where the folders may have had other names.
        if not told or not own or PureWindowsPath(written).root:
            return False
        return told[-1] not in own and own[-1] not in told and told[-1] != self._root.name


def _is_path_of(name: str, image: Path) -> bool:
    """Whether the name, and its last folder if it has one, are the image's own."""
    parts = PurePosixPath(path_key(name)).parts[-2:]
    return parts == PurePosixPath(path_key(image)).parts[-len(parts) :]


def _folders_of(path: Path | PurePosixPath) -> tuple[str, ...]:
    return tuple(path_key(part) for part in path.parent.parts if part not in ("/", ".."))
