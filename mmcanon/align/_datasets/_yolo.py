"""YOLO's text files, one for each image, and the data.yaml or list of classes that describes them."""

import os
import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import yaml

from mmcanon.errors import InputError, InputWarning
from mmcanon.files import Line, as_number, cells_of, files_below, name_some, path_key, read_lines, read_text
from mmcanon.geometry import Size, Warp

from ._instances import DataSet, Instance, Labelled, shown_size

_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names")
_DESCRIBES = re.compile(r"^(names|kpt_shape)\s*:", re.MULTILINE)
_LEAST_ROWS_ALIKE = 5  # fewer outlines may have one length by chance
_MISSING = "-0.001"  # Ultralytics takes a keypoint below 0 as missing, and refuses one below -0.01


def yolo_label_name(image: str) -> str:
    """Where Ultralytics looks for an image's labels: in `labels` for the last folder named `images`, or beside it."""
    before, images, after = f"/{image}".rpartition("/images/")
    return str(PurePosixPath(f"{before}/labels/{after}" if images else after).with_suffix(".txt"))[1:]


def yolo_rows(file: Path) -> list[tuple[Line, list[str]]]:
    """The cells of each row, without comments and a header. Every cell is a number."""
    rows: list[tuple[Line, list[str]]] = []
    for line in read_lines(file):
        cells = cells_in(line.text)
        is_number = [as_number(cell) is not None for cell in cells]
        if not cells or line.text.startswith("#") or not (rows or any(is_number)):
            continue
        if len(cells) < 5 or not all(is_number):
            raise line.error(f"expected a class number and then a box or a polygon, found {line.text[:60]!r}")
        rows.append((line, [cell.replace(",", ".") for cell in cells]))
    return rows


def cells_in(text: str) -> list[str]:
    """Of a row of numbers. Commas separate them only if nothing else does, since they may be decimal commas."""
    # A spreadsheet quotes a number that holds a comma.
    if '"' in text and not re.search(r"[;\t]", text) and len(cells := cells_of(text.strip().rstrip(","), ",")) >= 5:
        return [cell.strip() for cell in cells]
    text = text.replace('"', "").strip().rstrip(",;")
    if ";" in text or "\t" in text:
        return [cell.strip() for cell in re.split(r"\s*;|\s*\t|(?<=\d) +(?=[-\d])", text)]
    words = text.split()
    if "," in text and (len(words) < 5 or sum(as_number(word) is not None for word in words) < 4):
        return [cell.strip() for cell in text.split(",")]
    return words


def yolo_description(folder: Path) -> dict[Path, Any]:
    """The nearest data.yaml, or list of classes, in or above a folder of labels."""
    for place in (folder, *folder.parents[:2]):
        found = {file: _read_yaml(file) for file in sorted(place.glob("*.y*ml")) if _DESCRIBES.search(read_text(file))}
        if len({str(content.get("kpt_shape")) for content in found.values()}) > 1:
            raise InputError(f"{name_some(list(found))} disagree on kpt_shape: give the right one in place of {folder}")
        if found:
            return {min(found): found[min(found)]}
        for file in filter(Path.is_file, (place / name for name in _CLASS_LISTS)):
            return {file: {"names": [line.text for line in read_lines(file)]}}
    return {}


def yolo_classes(description: dict[str, Any], highest: int) -> list[str]:
    """A class without a name is called by its number."""
    names = description.get("names") or []
    listed = {str(key): name for key, name in (names.items() if isinstance(names, dict) else enumerate(names))}
    return [str(listed.get(str(index), index)) for index in range(max(len(listed), highest + 1))]


def _read_yaml(file: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(read_text(file))
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not YAML ({' '.join(str(error).split())})") from None
    if not isinstance(content, dict) or not isinstance(content.get("names", []), list | dict):
        raise InputError(f"{file} is not a YOLO data.yaml, which lists the classes under 'names'")
    if not re.fullmatch(r"\[\d+, [23]\]", str(content.get("kpt_shape", [1, 2]))):
        raise InputError(f"{file}: kpt_shape must be the number of keypoints and 2 or 3, such as [17, 3]")
    flips, count = content.get("flip_idx"), content.get("kpt_shape", [0])[0]
    if count and flips and sorted(map(str, np.ravel(flips))) != sorted(map(str, range(count))):
        raise InputError(f"{file}: flip_idx must list each of the {count} keypoints once, from 0")
    return content


def read_yolo(path: Path, source: Path, names: Sequence[str]) -> DataSet:
    documents = yolo_description(path) if path.is_dir() else {path: _read_yaml(path)}
    description = next(iter(documents.values()), {})
    files = _label_files(path, source, names)
    rows = {name: yolo_rows(file) for name, file in files.items()}
    is_declared = any(file.name not in _CLASS_LISTS for file in documents)
    layout = yolo_layout(path, [cells for found in rows.values() for _, cells in found], description, is_declared)
    images = []
    for name, file in files.items():
        if size := shown_size(source / name):
            instances = [layout.instance(number, *row, size) for number, row in enumerate(rows[name], start=1)]
            images.append(Labelled(name, file, Warp.identity(size), instances))
    highest = max((each.category for image in images for each in image.instances), default=0)
    return DataSet("YOLO", yolo_classes(description, highest), images, documents)


def _label_files(path: Path, source: Path, names: Sequence[str]) -> dict[str, Path]:
    """By Ultralytics' rule, or else laid out below `path` as the images are. An image without a file is background."""
    folder = path if path.is_dir() else path.parent
    present = {path_key(file): file for file in files_below(folder) if file.suffix == ".txt"}
    present = {key: file for key, file in present.items() if file.name not in _CLASS_LISTS}
    texts = {name: PurePosixPath(name).with_suffix(".txt") for name in names}
    layouts = [
        {name: Path(yolo_label_name((source / name).as_posix())) for name in names},
        {name: folder / yolo_label_name(name) for name in names},
        *({name: place / texts[name] for name in names} for place in (folder, folder / "labels", folder / source.name)),
    ]
    if len({text.name for text in texts.values()}) == len(names):  # a detector writes all files to one folder
        layouts += [{name: place / texts[name].name for name in names} for place in (folder, folder / "labels")]
    if not path.is_dir():  # a data.yaml may lie anywhere
        present |= {path_key(file): file for file in layouts[0].values() if file.is_file()}
    found = [
        {name: present[key] for name, file in each.items() if (key := path_key(file)) in present} for each in layouts
    ]
    files = max(found, key=len)
    used = set(files.values())
    if len(used) < len(files):
        twins = [name for name in files if list(files.values()).count(files[name]) > 1]
        raise InputError(f"{twins[0]} shares the labels in {files[twins[0]]} with another image: rename one of them")
    folders = {file.parent for file in used}
    if others := [file.name for file in present.values() if file.parent in folders and file not in used]:
        warnings.warn(f"Left out (labels without an image): {name_some(others)}", InputWarning, stacklevel=2)
    return files


class _Rest(NamedTuple):
    """What it takes to write a row again, beside its class and shape."""

    cells: list[str]
    has_visibility: bool = False


@dataclass(frozen=True)
class YoloLayout:
    """What the numbers of a row stand for. Cells after the shape, such as a confidence or a track, are left alone."""

    keypoints: Sequence[int] | None  # how many, and the numbers of each
    flip_indices: Sequence[int] | None
    has_tracks: bool

    def instance(self, number: int, line: Line, cells: list[str], size: Size) -> Instance:
        category, *numbers = (as_number(cell) or 0.0 for cell in cells)
        if not (0 <= category < 100_000 and category.is_integer()):
            raise line.error(f"the class must be a whole number from 0, found {cells[0]}")
        values, frame = np.array(numbers[: len(numbers) - self.has_tracks]), np.array(size[::-1])
        is_polygon = self.keypoints is None and len(values) >= 6
        points = values[: len(values) // 2 * 2 if is_polygon else 4].reshape(-1, 2)
        if np.abs(points).max() >= 2:  # which a keypoint's visibility is too
            raise line.error(f"YOLO gives shares of the image's width and height, from 0 to 1, not {points.max():g}")
        if is_polygon:
            return Instance(number, int(category), _Rest(cells[1 + points.size :]), polygons=[points * frame - 0.5])
        centre, extent = points * frame
        box, keypoints, rest = np.concatenate([centre - extent / 2, centre + extent / 2]) - 0.5, None, _Rest(cells[5:])
        if self.keypoints is not None:
            count, width = self.keypoints
            if not 0 <= len(numbers) - 4 - count * width <= 2:
                raise line.error(f"expected a class, a box and {count} keypoints, found {len(cells)} numbers")
            given = np.reshape(numbers[4 : 4 + count * width], (count, width))
            # Without a visibility, a point that is missing lies at 0 or below.
            visibility = given[:, 2] if width == 3 else (given > 0).any(axis=1)
            keypoints = np.column_stack([given[:, :2] * frame - 0.5, visibility])
            rest = _Rest(cells[5 + given.size :], has_visibility=width == 3)
        return Instance(number, int(category), rest, box, keypoints=keypoints, flip_indices=self.flip_indices)


def yolo_layout(path: Path, rows: list[list[str]], description: dict[str, Any], is_declared: bool) -> YoloLayout:
    """A row does not say what it holds. A data.yaml does, and otherwise all rows together must leave no doubt."""
    keypoints, lengths = description.get("kpt_shape"), {len(cells) - 5 for cells in rows}
    extra = lengths.pop() if len(lengths) == 1 else 0
    if keypoints is None and extra and extra % 3 == 0:
        flags = {as_number(cell) for cells in rows for cell in cells[7::3]}
        keypoints = [extra // 3, 3] if flags <= {0, 1, 2} else None
    # Ultralytics writes coordinates and confidences with a point, and a track after them without one.
    last = [cells[-1] for cells in rows if len(cells) > 5 and cells[-1].isdecimal()]
    has_tracks = keypoints is None and 2 * len(last) > len(rows) and (extra in (1, 2) or max(map(int, last)) > 1)
    is_plain = extra - has_tracks in (-1, 0, 1, 4, 5)  # a box or four corners, with or without a confidence
    is_suspect = len(rows) >= _LEAST_ROWS_ALIKE or extra % 6 == 3  # in threes, and not in pairs
    if keypoints is None and is_suspect and not (is_declared or is_plain):
        advice = "give a data.yaml, with kpt_shape if they are keypoints"
        raise InputError(f"Every row in {path} has {extra + 5} numbers, which may be a polygon or keypoints: {advice}")
    return YoloLayout(keypoints, description.get("flip_idx"), has_tracks)


def yolo_files(labels: DataSet, source: Path, copies: Path, names: Collection[str]) -> dict[str, str]:
    """The text of each file, by its place among the `copies` of these `names`, where Ultralytics looks for it."""
    files = {}
    for image in labels.images:
        frame = np.array(image.to_shown.output_size[::-1])
        files[yolo_label_name(image.name)] = "".join(_row(instance, frame) for instance in image.instances)
        if turned := [(each.category, each.corners) for each in image.instances if each.corners is not None]:
            rows = (" ".join([str(category), *_shares(corners, frame)]) + "\n" for category, corners in turned)
            files[f"corners/{PurePosixPath(image.name).with_suffix('.txt')}"] = "".join(rows)
    for file, description in labels.documents.items():
        if file.name in _CLASS_LISTS:
            files[file.name] = "".join(f"{name}\n" for name in description["names"])
        else:
            files |= _moved_description(file, description, source, copies, names)
    return files


def _row(instance: Instance, frame: np.ndarray) -> str:
    cells = [str(instance.category)]
    if instance.box is None:
        cells += _shares(instance.polygons[0], frame)
    else:
        start, end = instance.box.reshape(2, 2)
        cells += _shares(np.array([(start + end) / 2, end - start - 0.5]), frame)
    for *point, visibility in [] if instance.keypoints is None else instance.keypoints:
        if instance.record.has_visibility:
            cells += [*_shares(np.array(point), frame), f"{visibility:g}"] if visibility else ["0", "0", "0"]
        else:
            cells += _shares(np.array(point), frame) if visibility else [_MISSING, _MISSING]
    return " ".join([*cells, *instance.record.cells]) + "\n"


def _shares(points: np.ndarray, frame: np.ndarray) -> list[str]:
    return [f"{share:.6f}" for share in (((points + 0.5) / frame).round(6) + 0).ravel()]


def _moved_description(
    file: Path, description: dict[str, Any], source: Path, copies: Path, names: Collection[str]
) -> dict[str, str]:
    """A data.yaml whose splits lead to the copies, with any lists of images that it needs."""
    moved, files = {key: value for key, value in description.items() if key not in ("path", "download")}, {}
    root = str(description.get("path") or "")
    roots = [file.parent / root, file.parent, file.parent.parent / root]
    for split in filter(description.get, ("train", "val", "test")):
        entries = description[split] if isinstance(description[split], list) else [description[split]]
        # Roboflow writes ../train/images for a folder that lies beside the file.
        places = [_first_existing(roots, str(entry), str(entry).removeprefix("../")) for entry in entries]
        moved[split] = []
        for place in filter(None, places):
            if place.is_file():
                listed = (_first_existing([place.parent, *roots], line.text) for line in read_lines(place))
                inside = (
                    path.relative_to(source).as_posix() for path in listed if path and path.is_relative_to(source)
                )
                if text := "".join(f"./{name}\n" for name in inside if name in names):
                    moved[split].append(f"{split}-list-{len(moved[split]) + 1}.txt")
                    files[moved[split][-1]] = text
            elif place.is_relative_to(source):
                moved[split].append(place.relative_to(source).as_posix())
        if len(moved[split]) < len(entries):
            lack = f"its {split} images are not all in {source}"
            warnings.warn(f"Fill in '{split}' in {copies / file.name}: {lack}", InputWarning, stacklevel=2)
        if len(moved[split]) < 2:
            moved[split] = next(iter(moved[split]), None)
    return files | {file.name: yaml.safe_dump(moved, sort_keys=False, allow_unicode=True, default_flow_style=None)}


def _first_existing(folders: Sequence[Path], *names: str) -> Path | None:
    """Links are not followed, since they may lead out of the data set."""
    paths = (Path(os.path.normpath(folder / path_key(name))) for name in names for folder in folders)
    return next(filter(Path.exists, paths), None)
