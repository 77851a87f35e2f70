"""Head points in MATLAB and JSON files."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from mmcanon.errors import InputError
from mmcanon.files import PointAnnotations, read_json, stated_size


def read_mat_heads(path: Path) -> PointAnnotations:
    """From `annPoints`, or from ShanghaiTech's `image_info`."""
    if not path.is_file():
        raise InputError(f"{path} is missing")
    try:
        content = loadmat(path)
    except Exception as error:  # SciPy has no one error for a damaged file
        raise InputError(f"{path} cannot be read as a MATLAB file ({error})") from None
    with _expecting(path, "annPoints or image_info, with rows of x and y"):
        points = content["annPoints"] if "annPoints" in content else content["image_info"][0, 0][0, 0]["location"]
        return PointAnnotations(_pairs(points), path)


def read_json_heads(path: Path) -> PointAnnotations:
    """From LabelMe's `shapes`, or from a list of `points` as in NWPU-Crowd."""
    content = read_json(path)
    with _expecting(path, "LabelMe's shapes, or points as pairs of x and y"):
        points = _shape_points(content["shapes"]) if "shapes" in content else content["points"]
        return PointAnnotations(
            _pairs(points), path, stated_size(content.get("imageHeight"), content.get("imageWidth"))
        )


def coco_heads(content: dict[str, Any], path: Path) -> dict[str, PointAnnotations]:
    """By image file name, a point for each annotation: its first labelled keypoint or its box's centre."""
    with _expecting(path, "COCO's images, and annotations of those images with keypoints, a point or a bbox"):
        images = {str(image["id"]): image for image in content["images"]}
        if len(images) < len(content["images"]):
            raise InputError(f"{path} gives two images the same id")
        found = defaultdict(list)
        for annotation in content["annotations"]:
            # A crowd is a region of people who were not marked one by one.
            if str(annotation.get("iscrowd")).lower() not in ("1", "1.0", "true"):
                found[images[str(annotation["image_id"])]["file_name"]].append(_annotation_point(annotation))
        sizes = {image["file_name"]: stated_size(image.get("height"), image.get("width")) for image in images.values()}
        return {name.strip(): PointAnnotations(_pairs(found[name]), path, size) for name, size in sizes.items()}


def _shape_points(shapes: list[dict[str, Any]]) -> list[np.ndarray]:
    """A shape drawn around a head stands for its centre. Shapes with one label and `group_id` are one person."""
    people = defaultdict(list)
    for number, shape in enumerate(shapes):
        points, kind = _pairs(shape["points"]), shape.get("shape_type")
        for place, point in enumerate(points[:1] if kind == "circle" else points):
            alone = number, place if kind in ("point", "points") else 0
            person = alone if shape.get("group_id") is None else (str(shape.get("label")), shape["group_id"])
            people[person].append(point)
    return [(np.min(points, axis=0) + np.max(points, axis=0)) / 2 for points in people.values()]


def _annotation_point(annotation: dict[str, Any]) -> Any:
    for x, y, visibility in np.array(annotation.get("keypoints") or [], np.float64).reshape(-1, 3):
        if visibility > 0:
            return x, y
    if "point" in annotation:
        return annotation["point"]
    x, y, width, height = map(float, annotation["bbox"])
    return x + width / 2, y + height / 2


def _pairs(values: Any) -> np.ndarray:
    points = np.array(values, np.float64)
    return points.reshape(len(points) if points.size else 0, 2)


@contextmanager
def _expecting(path: Path, content: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{path} should hold {content} ({type(error).__name__}: {str(error)[:80]})") from None
