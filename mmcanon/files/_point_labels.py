"""Finding each image's points, wherever in a folder an annotation tool has put them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mmcanon.errors import InputError

from ._folders import PREDICTIONS_MARK, files_below, image_files
from ._heads import Heads
from ._image_index import ImageIndex, is_path_of
from ._point_formats import coco_heads, read_json_heads
from ._points import find_point_table, heads_by_image, read_heads
from ._text import read_json, read_text

_READ = frozenset({".csv", ".json", ".tsv", ".txt"})
_NOT_READ = frozenset({".geojson", ".jsonl", ".mat", ".ndjson", ".npy", ".pnt", ".xls", ".xlsx", ".xml"})


class PointLabels:
    """The points of the images below `root`, from `source`, which is a file or a folder.

    A file named like an image holds that image's points. Any other may be a table or COCO file about many images.
    `unknown` lists the files that are neither.
    """

    def __init__(self, root: Path, source: Path) -> None:
        self._index = ImageIndex(root, image_files(root))
        self._found: dict[Path, tuple[Path, Callable[[], Heads]]] = {}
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

    def read(self, image: Path) -> Heads:
        return self._found[image][1]()

    def is_among_tabled(self, image: Path) -> bool:
        """Whether a table covers its folder. Such a table has no row for an image with nobody in it."""
        return image.parent in self._tabled_folders

    def hides_points_of(self, images: Sequence[Path]) -> bool:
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

    def _add_many(self, by_name: dict[str, Heads], source: Path) -> list[Path]:
        spellings = defaultdict(list)
        for name in by_name:
            spellings[self._index.find(name, source)].append(name)
        for image, names in spellings.items():
            if len(names) > 1 and (others := [name for name in names if not is_path_of(name, image)]):
                raise self._index.missing(others[-1], source)
            self._add(image, source, partial(_joined, [by_name[name] for name in names]))
        return list(spellings)

    def _add(self, image: Path, source: Path, read: Callable[[], Heads]) -> None:
        if image in self._found:
            raise InputError(
                f"Both {self._found[image][0]} and {source} have points for {image}. "
                "Remove one, or name the file or folder to use with the dataset's annotations option"
            )
        self._found[image] = source, read


def _joined(parts: Sequence[Heads]) -> Heads:
    return replace(parts[0], points=np.concatenate([part.points for part in parts]))
