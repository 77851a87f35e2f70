"""Head points in MATLAB and JSON files."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from mmcanon.errors import InputError

from ._folders import IMAGE_SUFFIXES
from ._paths import identity


def bare_stem(path: Path) -> str:
    """The name without its image suffixes, of which `a.jpg.jpg` has two."""
    while path.suffix.lower() in IMAGE_SUFFIXES:
        path = path.with_suffix("")
    return path.name


def read_mat_points(path: Path) -> np.ndarray:
    """(n, 2) from `annPoints`, or from ShanghaiTech's `image_info`."""
    if not path.is_file():
        raise InputError(f"{path} is missing")
    try:
        content = loadmat(path)
    except (MatReadError, NotImplementedError, OSError, IndexError, TypeError, ValueError, zlib.error) as error:
        raise InputError(f"{path} cannot be read as a MATLAB file ({error})") from None
    with _expecting(path, "annPoints or image_info, with rows of x and y"):
        points = content["annPoints"] if "annPoints" in content else content["image_info"][0, 0][0, 0]["location"]
        return _checked(points, path)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not JSON ({error.msg})") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save the file as UTF-8") from None


def read_json_points(path: Path) -> np.ndarray:
    """(n, 2) from LabelMe's `shapes`, or from a list of `points` as in NWPU-Crowd."""
    content = read_json(path)
    with _expecting(path, "LabelMe's shapes, or points as pairs of x and y"):
        if "shapes" in content:
            return _checked([point for shape in content["shapes"] for point in _shape_points(shape)], path)
        return _checked(content["points"], path)


def coco_points(content: dict[str, Any], path: Path) -> dict[str, np.ndarray]:
    """By image file name, a point for each annotation: its first labelled keypoint or its box's centre."""
    with _expecting(path, "COCO's images, and annotations of those images with keypoints, a point or a bbox"):
        names = {image["id"]: identity(image["file_name"]) for image in content["images"]}
        found = defaultdict(list)
        for annotation in content["annotations"]:
            if not annotation.get("iscrowd"):  # a region of people who were not marked one by one
                found[names[annotation["image_id"]]].append(_annotation_point(annotation))
        return {name: _checked(found[name], f"{path}, image {name}") for name in names.values()}


def _shape_points(shape: dict[str, Any]) -> list[Any]:
    """A shape drawn around a head stands for its centre."""
    points, kind = np.array(shape["points"], np.float64), shape.get("shape_type")
    if kind in ("point", "points"):
        return list(points)
    return [points[0] if kind == "circle" else (points.min(axis=0) + points.max(axis=0)) / 2]


def _annotation_point(annotation: dict[str, Any]) -> Any:
    for x, y, visibility in np.reshape(annotation.get("keypoints") or [], (-1, 3)):
        if visibility > 0:
            return x, y
    if "point" in annotation:
        return annotation["point"]
    x, y, width, height = annotation["bbox"]
    return x + width / 2, y + height / 2


def _checked(values: Any, place: Path | str) -> np.ndarray:
    points = np.array(values, np.float64)
    points = points.reshape(len(points) if points.size else 0, 2)
    if len(faulty := np.flatnonzero(~np.isfinite(points).all(axis=1))):
        raise InputError(f"{place}: point {faulty[0] + 1} is not a pair of numbers, but {points[faulty[0]].tolist()}")
    return points


@contextmanager
def _expecting(path: Path, content: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} should hold {content} ({type(error).__name__}: {error})") from None
