"""Telling which kind of labels a path holds, and whether they fit the images."""

from collections.abc import Sequence
from pathlib import Path

from mmcanon.errors import InputError
from mmcanon.files import files_below, read_json

from ._coco import is_coco, read_coco
from ._instances import DataSet
from ._yolo import read_yolo

_MOST_OUTSIDE = 0.02


def read_labels(path: Path, source: Path, names: Sequence[str]) -> DataSet:
    """`path` is a COCO file, YOLO's data.yaml, or a folder of either kind. `names` are the images below `source`."""
    if not path.exists():
        raise InputError(f"{path} is missing")
    path, source = path.resolve(), source.resolve()
    if path.suffix.lower() == ".json":
        found = read_coco({path: read_json(path)}, source, names)
    elif path.is_dir() or path.suffix.lower() in (".yaml", ".yml"):
        found = read_yolo(path, source, names)
        if not found.images and path.is_dir():
            documents = {file: read_json(file) for file in files_below(path) if file.suffix.lower() == ".json"}
            found = read_coco({file: each for file, each in documents.items() if is_coco(each)}, source, names)
    else:
        raise InputError(f"{path} is not a COCO file (.json), a YOLO data.yaml or a folder of labels")
    if not found.images:
        raise InputError(f"{path} holds no COCO or YOLO labels for the images in {source}, such as {names[0]}")
    placed = [(each.bounds, image) for image in found.images for each in image.instances if each.bounds is not None]
    outside = [image for box, image in placed if (box[:2] > image.to_shown.input_size[::-1]).any()]
    if len(outside) > max(_MOST_OUTSIDE * len(placed), 1):
        where = f"{len(outside):,} of them lie outside their image, as in {outside[0].name}"
        raise InputError(f"The labels in {path} are for images of another size: {where}")
    return found
