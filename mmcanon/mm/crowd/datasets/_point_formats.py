"""Head points in MATLAB and JSON files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from mmcanon.errors import InputError
from mmcanon.files import PointAnnotations, read_json, stated_size

_ON_THE_HEAD = re.compile(r"head|face|nose|eye|(?<![a-z])ear", re.IGNORECASE)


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
        size = stated_size(content.get("imageHeight"), content.get("imageWidth"))
        if "shapes" in content:
            return _labelled(_shape_points(content["shapes"]), path, size)
        return PointAnnotations(_pairs(content["points"]), path, size)


def coco_heads(content: dict[str, Any], path: Path) -> dict[str, PointAnnotations]:
    """By image file name, a point for each annotation: its first labelled keypoint or its box's centre."""
    with _expecting(path, "COCO's images, and annotations of those images with keypoints, a point or a bbox"):
        images = {str(image["id"]): image for image in content["images"]}
        if len(images) < len(content["images"]):
            raise InputError(f"{path} gives two images the same id")
        categories = {str(category["id"]): category for category in content.get("categories") or ()}
        found = defaultdict(list)
        for annotation in content["annotations"]:
            name, number = images[str(annotation["image_id"])]["file_name"], str(annotation.get("category_id", ""))
            category = categories.get(number, {})
            if not _is_ignored(annotation) and (point := _annotation_point(annotation, category)) is not None:
                found[name].append((str(category.get("name", number)), point))
        sizes = {image["file_name"]: stated_size(image.get("height"), image.get("width")) for image in images.values()}
        return {name.strip(): _labelled(found[name], path, size) for name, size in sizes.items()}


def _labelled(marks: list[tuple[str, Any]], path: Path, size: tuple[float, float] | None) -> PointAnnotations:
    return PointAnnotations(_pairs([point for _, point in marks]), path, size, tuple(label for label, _ in marks))


def _is_ignored(mark: dict[str, Any]) -> bool:
    """A crowd is a region of people who were not marked one by one."""
    flags: dict[str, Any] = {}
    for part in (mark, mark.get("flags"), mark.get("attributes")):
        if isinstance(part, dict):
            flags |= part
    return any(str(flags.get(name)).lower() in ("1", "1.0", "true") for name in ("iscrowd", "ignore", "ignored"))


def _shape_points(shapes: list[dict[str, Any]]) -> list[tuple[str, np.ndarray]]:
    """A shape drawn around a head stands for its centre. Shapes with one label and `group_id` are one person."""
    people = defaultdict(list)
    for number, shape in enumerate(shapes):
        points, kind = _pairs([] if _is_ignored(shape) else shape["points"]), shape.get("shape_type")
        for place, point in enumerate(points[:1] if kind == "circle" else points):
            alone = number, place if kind in ("point", "points") else 0
            person = alone if shape.get("group_id") is None else shape["group_id"]
            people[str(shape.get("label") or ""), person].append(point)
    return [(label, (np.min(points, axis=0) + np.max(points, axis=0)) / 2) for (label, _), points in people.items()]


def _annotation_point(annotation: dict[str, Any], category: dict[str, Any]) -> Any:
    """None if it marks nothing, or only other parts of a body."""
    keypoints = np.array(annotation.get("keypoints") or [], np.float64).reshape(-1, 3)
    if labelled := np.flatnonzero(keypoints[:, 2] > 0).tolist():
        on_head = [place for place, name in enumerate(category.get("keypoints") or ()) if _ON_THE_HEAD.search(name)]
        return next((keypoints[place, :2].tolist() for place in labelled if place in on_head or not on_head), None)
    if "point" in annotation:
        return annotation["point"]
    is_empty = not any(map(float, annotation.get("bbox") or ())) and not annotation.get("segmentation")
    if is_empty and ("bbox" in annotation or "keypoints" in annotation):
        return None
    x, y, width, height = map(float, annotation["bbox"])
    if not any((x, y, width, height)):
        raise ValueError("an outline has no bbox")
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
