"""Finding each image's points, wherever in a folder an annotation tool has put them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np

from mmcanon.errors import InputError
from mmcanon.files import (
    IMAGE_SUFFIXES,
    PREDICTIONS_MARK,
    PointAnnotations,
    bare_stem,
    files_below,
    find_point_table,
    heads_by_image,
    image_files,
    name_some,
    path_key,
    read_heads,
    read_json,
    read_text,
)

from ._point_formats import coco_heads, read_json_heads

_READ = frozenset({".csv", ".json", ".tsv", ".txt"})
_NOT_READ = frozenset({".geojson", ".jsonl", ".mat", ".ndjson", ".npy", ".pnt", ".xls", ".xlsx", ".xml"})
# Words in a folder's name that say what it holds, and not which photos.
_GENERAL = re.compile(
    r"(jpeg)?images?|(img|jpe?g|photo|picture|frame|gt|csv|txt|json|head|point|dot|file|export)s?|data|default|ground"
    r"|(ground)?truth|label.*|anns?|anno.*"
)
_HEAD = re.compile(r"(?<![a-z])heads?(?![a-z])")
_PERSON = re.compile(r"person|people|pedestrian|human|face")
_IGNORED = re.compile(r"ignor|don'?t.?care|(?<![a-z])(roi|region|background)(?![a-z])")


class PointLabels:
    """The points of the images below `root`, from `source`, which is a file or a folder.

    A file named like an image holds that image's points. Any other may be a table or COCO file about many images.
    `unknown` lists the files that are neither.
    """

    def __init__(self, root: Path, source: Path, categories: str | Sequence[str] | None = None) -> None:
        self._index = _ImageIndex(root, image_files(root))
        self._found: dict[Path, PointAnnotations] = {}
        self.unknown: list[Path] = []
        paths = files_below(source) if source.is_dir() else [source]
        for path in (path for path in paths if path == source or path.suffix.lower() in _READ | _NOT_READ):
            if path != source and path.with_name(PREDICTIONS_MARK).exists() and path.stem in ("points", "counts"):
                continue  # a model's guesses are labels only if they are asked for by name
            if path.suffix.lower() in _NOT_READ:
                self.unknown.append(path)
            elif self._index.has_stem(path.stem):
                read = read_json_heads if path.suffix.lower() == ".json" else read_heads
                self._add(self._index.find(path.stem, path), read(path))
            else:
                self._add_collection(path)
        if source.is_dir():
            self._refuse_labels_left_behind(root, source)
        self._counted = _counted_kinds([set(map(_kind, set(own.labels))) for own in self._found.values()], categories)

    def __contains__(self, image: Path) -> bool:
        return image in self._found

    def read(self, image: Path) -> PointAnnotations:
        own = self._found[image]
        if not own.labels:
            return own
        return replace(own, points=own.points[[_kind(label) in self._counted for label in own.labels]], labels=())

    def _add_collection(self, path: Path) -> None:
        text = read_text(path)
        if path.suffix.lower() == ".json":
            content = read_json(path) if '"annotations"' in text else None
            if isinstance(content, dict) and {"images", "annotations"} <= content.keys():
                return self._add_many(coco_heads(content, path), path)
        elif (table := find_point_table(path, text)) and "image" in table.names:
            return self._add_many(heads_by_image(table), path)
        return self.unknown.append(path)

    def _add_many(self, by_name: dict[str, PointAnnotations], source: Path) -> None:
        spellings = defaultdict(list)
        for name in by_name:
            spellings[self._index.find(name, source)].append(name)
        # All the photos may have been moved or converted. If others are named rightly, a misfit is of a removed one.
        named_rightly = {image.parent for image, names in spellings.items() if _is_path_of(names[0], image)}
        for image, names in spellings.items():
            others = [name for name in names if not _is_path_of(name, image)]
            if others and (len(names) > 1 or image.parent in named_rightly):
                raise self._index.missing(others[-1], source)
            parts = [by_name[name] for name in names]
            labels = tuple(label for part in parts for label in part.labels)
            self._add(image, replace(parts[0], points=np.concatenate([part.points for part in parts]), labels=labels))

    def _add(self, image: Path, own: PointAnnotations) -> None:
        if image in self._found:
            raise InputError(
                f"Both {self._found[image].source} and {own.source} have points for {image}. "
                "Remove one, or name the file or folder to use with the dataset's annotations option"
            )
        self._found[image] = own

    def _refuse_labels_left_behind(self, root: Path, source: Path) -> None:
        """As day2/a.txt is for day1/a.jpg. A folder whose photos are all gone looks like one that is for labels."""
        labelled_in_place = {image.parent for image, own in self._found.items() if own.source.parent == image.parent}
        for image, own in self._found.items():
            its, theirs = _particular_words(image.relative_to(root)), _particular_words(own.source.relative_to(source))
            is_astray = bool(theirs - its) and image.parent in labelled_in_place
            if bare_stem(path_key(own.source.stem)) == bare_stem(path_key(image.name)):
                is_astray |= bool(theirs - its and its - theirs)
                is_astray |= own.source.parent in labelled_in_place and own.source.parent != image.parent
            if is_astray:
                raise InputError(
                    f"{own.source} seems to label a photo which is missing, and not {image}. Remove it, or name the "
                    "folder of the labels with the dataset's annotations option"
                )


def _particular_words(path: Path) -> set[str]:
    words = re.findall(r"[^\W\d_]+|\d+", "/".join(_folders_of(path)).lower())
    return {word for word in words if not _GENERAL.fullmatch(word)}


def _kind(label: str) -> str:
    """Labellers number their marks, as in person_2, and ImageJ fills the column with the image's name."""
    name = unicodedata.normalize("NFKC", label).strip().lower()
    if any(suffix in name for suffix in IMAGE_SUFFIXES):
        return ""
    return re.sub(r"(?<=[^\W\d_])[ _#-]*\d+$", "", name)


def _counted_kinds(of_images: list[set[str]], categories: str | Sequence[str] | None) -> set[str]:
    """One choice for all images and splits. A point without a label always counts."""
    kinds = {kind for own in of_images for kind in own}
    if categories == "all":
        return {"", *kinds}
    if categories is not None:
        given = categories if isinstance(categories, list | tuple) else [categories]
        counted = {_kind(str(name)) for name in given}
        if not counted & kinds:
            raise InputError(f"PointFolder: no point has the categories {categories}, but only {sorted(kinds)}")
        return {"", *counted}
    kinds = {kind for kind in kinds if not _IGNORED.search(kind)}
    heads = set(filter(_HEAD.search, kinds))
    # People without a head in some images suggest that two labellers used two words.
    is_mixed = any(not own & heads and any(map(_PERSON.search, own)) for own in of_images)
    if len(kinds) > 1 and (is_mixed or not heads):
        raise InputError(
            f"The labels mark several kinds of thing ({name_some(sorted(map(repr, kinds)), most=8)}). "
            "Give the datasets categories=[...] with those to count, or categories='all'"
        )
    return {"", *(heads or kinds)}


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
    """Whether the name, with its suffix and its last folder if it has them, is the image's own."""
    written = PurePosixPath(path_key(name))
    is_named = path_key(image.name).lower().startswith(written.name.lower())
    return is_named and written.parent.name in ("", path_key(image.parent.name))


def _folders_of(path: Path | PurePosixPath) -> tuple[str, ...]:
    return tuple(path_key(part) for part in path.parent.parts if part not in ("/", ".."))
