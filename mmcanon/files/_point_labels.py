"""Finding each image's points, wherever in a folder an annotation tool has put them."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from mmcanon.errors import InputError

from ._csv import read_csv
from ._folders import files_below, image_files
from ._paths import identity
from ._point_formats import bare_stem, coco_points, read_json, read_json_points
from ._points import read_points

_SUFFIXES = frozenset({".csv", ".json", ".tsv", ".txt"})
PREDICTIONS_MARK = ".mmcanon-predictions"  # in each folder that `mmcanon predict` has written to
_NAME_COLUMNS = ("image", "file", "filename", "file_name", "path")


class PointLabels:
    """The points of the images below `root`, from `source`, which is a file or a folder.

    A file named like an image holds that image's points. Any other may be a table or COCO file about many images.
    Among images of the same name, points go to the one whose folders are named most like theirs.
    """

    def __init__(self, root: Path, source: Path) -> None:
        self._root = root
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._found: dict[Path, tuple[Path, Callable[[], np.ndarray]]] = {}
        self._tabled_folders: set[Path] = set()
        for image in image_files(root):
            self._by_stem[identity(bare_stem(image))].append(image)
        for path in files_below(source, _SUFFIXES) if source.is_dir() else [source]:
            if path != source and path.name == "points.csv" and path.with_name(PREDICTIONS_MARK).exists():
                continue  # a model's guesses are labels only if they are asked for by name
            is_json, name = path.suffix.lower() == ".json", identity(path.stem)
            if bare_stem(Path(name)) in self._by_stem:
                read = read_json_points if is_json else read_points
                self._add(self._image_meant(Path(name), path), path, partial(read, path))
            elif is_json:
                self._add_many(_coco_file(path), path)
            else:
                self._tabled_folders.update(image.parent for image in self._add_many(_table(path), path))

    def __contains__(self, image: Path) -> bool:
        return image in self._found

    def read(self, image: Path) -> np.ndarray:
        return self._found[image][1]()

    def is_among_tabled(self, image: Path) -> bool:
        """Whether a table covers its folder. Such a table has no row for an image with nobody in it."""
        return image.parent in self._tabled_folders

    def _add_many(self, by_name: dict[str, np.ndarray], source: Path) -> list[Path]:
        by_image = defaultdict(list)  # one image's path may be spelt in several ways
        for name, points in by_name.items():
            by_image[self._image_meant(Path(name), source)].append(points)
        for image, parts in by_image.items():
            self._add(image, source, partial(np.concatenate, parts))
        return list(by_image)

    def _add(self, image: Path, source: Path, read: Callable[[], np.ndarray]) -> None:
        if image in self._found:
            raise InputError(
                f"Both {self._found[image][0]} and {source} have points for {image}. "
                "Remove one, or name the file or folder to use with the dataset's annotations option"
            )
        self._found[image] = source, read

    def _image_meant(self, name: Path, source: Path) -> Path:
        place = source.relative_to(self._root) if source.is_relative_to(self._root) else Path(source.name)
        # A table's own name counts too, as in annotations/instances_train.json.
        hints = {*map(identity, place.parent.parts), *name.parent.parts, *identity(source.stem).split("_")}

        def likeness(image: Path) -> tuple[int, int, bool]:
            folders = set(map(identity, image.parent.relative_to(self._root).parts))
            return len(folders & hints), -len(folders - hints), identity(image.name) == name.name

        ranked = sorted(self._by_stem.get(bare_stem(name), []), key=likeness, reverse=True)
        if not ranked:
            raise InputError(f"{source} names the image {name}, which is not below {self._root}")
        if len(ranked) > 1 and likeness(ranked[0]) == likeness(ranked[1]):
            raise InputError(f"{source} has points for {name}, which may be {ranked[0]} or {ranked[1]}")
        return ranked[0]


def _coco_file(path: Path) -> dict[str, np.ndarray]:
    return coco_points(read_json(path), path) if b'"annotations"' in path.read_bytes() else {}


def _table(path: Path) -> dict[str, np.ndarray]:
    """Rows of image, x and y, where a row without x and y lists an empty image. Other files give nothing."""
    try:
        rows = read_csv(path, ["x", "y"])
    except InputError as error:
        if "header row" in str(error):
            return {}
        raise
    column = next((name for name in _NAME_COLUMNS if any(name in row.cells for row in rows)), None)
    if column is None:
        return {}
    points: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        if not (name := identity(row.text(column).strip())):
            raise row.line.error("the row names no image")
        heads = points.setdefault(name, [])
        if (row.text("x") + row.text("y")).strip():
            heads.append((row.number("x"), row.number("y")))
    return {name: np.array(heads, np.float64).reshape(-1, 2) for name, heads in points.items()}
