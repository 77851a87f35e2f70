"""COCO's JSON files, with boxes, polygons, masks and keypoints."""

import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from mmcanon.align._photos import opened
from mmcanon.canon import upright_warp
from mmcanon.errors import InputError, InputWarning
from mmcanon.files import name_some, path_key
from mmcanon.geometry import Pose, Size, Warp

from ._instances import DataSet, Instance, Labelled, shown_size
from ._masks import packed, run_lengths

_SPLIT = re.compile("(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")  # as a word, and not in "larval"


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and {"images", "annotations"} <= content.keys()


def read_coco(documents: dict[Path, Any], source: Path, names: Sequence[str]) -> DataSet:
    classes: dict[str, int] = {}
    images: list[Labelled] = []
    for file, content in documents.items():
        if not is_coco(content):
            raise InputError(f"{file} is not a COCO data set, which lists 'images' and 'annotations'")
        # Splits often use the same file names, so among several files, train.json is not for val/.
        own = _SPLIT.findall(file.name.lower()) if len(documents) > 1 else []
        splits = {name: _SPLIT.findall(str(Path(source.name, name).parent).lower()) for name in names}
        eligible = [name for name in names if not own or not splits[name] or own[-1] == splits[name][-1]]
        try:
            images += _coco_images(file, content, source, eligible, classes)
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{file} has an image, category or annotation that is not COCO's ({error!r})") from None
    return DataSet("COCO", list(classes), images, documents)


def _coco_images(
    file: Path, content: dict[str, Any], source: Path, names: Sequence[str], classes: dict[str, int]
) -> Iterator[Labelled]:
    """Adds the file's categories to `classes`."""
    annotations: dict[str, list[Any]] = {_id(image["id"]): [] for image in content["images"]}
    if len(annotations) < len(content["images"]):
        raise InputError(f"{file} gives two images the same id")
    for annotation in content["annotations"]:
        if _id(annotation["image_id"]) not in annotations:
            raise InputError(f"{file}: annotation {annotation.get('id')} is for an image that is not listed")
        annotations[_id(annotation["image_id"])].append(annotation)
    categories = {_id(category["id"]): category for category in content.get("categories", [])}
    for category in categories.values():
        classes.setdefault(str(category["name"]).strip(), len(classes))

    for name, image in _matched(file, content["images"], source, names).items():
        if (size := shown_size(source / name)) is None:
            continue
        to_shown, instances = _coco_frame(file, image, source / name, size), []
        for place, annotation in enumerate(annotations[_id(image["id"])], start=1):
            category = categories.get(_id(annotation.get("category_id")), {"name": annotation.get("category_id", 0)})
            index = classes.setdefault(str(category["name"]).strip(), len(classes))
            number = int(_id(annotation["id"])) if _id(annotation.get("id")).isdecimal() else place
            try:
                shapes = _coco_shapes(annotation, to_shown.input_size)
            except (KeyError, TypeError, ValueError) as error:
                raise InputError(f"{file}: annotation {number} of {name} cannot be used: {error}") from None
            instances.append(Instance(number, index, annotation, **shapes, flip_indices=_other_sides(category)))
        yield Labelled(name, file, to_shown, instances, image)


def _id(value: Any) -> str:
    """Programs write the same one as 12, 12.0 or "12"."""
    return str(value).removesuffix(".0")


def _matched(file: Path, images: list[Any], source: Path, names: Sequence[str]) -> dict[str, Any]:
    """Each listed image goes to the file whose path ends most like its name, wherever the data set once lay."""
    by_last = defaultdict(list)
    for name in names:
        parts = path_key(source / name).split("/")[::-1]
        by_last[parts[0]].append((name, parts))
    claims: dict[str, list[tuple[int, Any]]] = defaultdict(list)
    for image in images:
        listed = path_key(image["file_name"].strip())
        wanted = listed.split("/")[::-1]
        fits = {name: _shared_parts(wanted, parts) for name, parts in by_last[wanted[0]]}
        best = [name for name, fit in fits.items() if fit == max(fits.values())]
        best = [name for name in best if source / name == file.parent / listed] or best
        best = [name for name in best if path_key(name) == listed] or best
        if len(best) > 1:
            raise InputError(f"{file} lists {listed}, which could be {name_some(best)}: align one folder at a time")
        if best:
            claims[best[0]].append((fits[best[0]], image))
    for name, rivals in claims.items():
        rivals.sort(key=lambda claim: -claim[0])
        if len(rivals) > 1 and rivals[0][0] == rivals[1][0]:
            raise InputError(f"{file} lists {name} twice, as images {rivals[0][1]['id']} and {rivals[1][1]['id']}")
    if 0 < len(claims) < len(images):
        absent = f"{len(images) - len(claims):,} of the {len(images):,} images that {file} lists"
        warnings.warn(f"Left out (not in {source}): {absent}", InputWarning, stacklevel=2)
    return {name: rivals[0][1] for name, rivals in claims.items()}


def _shared_parts(first: list[str], second: list[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, first, second))))


def _coco_frame(file: Path, image: dict[str, Any], path: Path, size: Size) -> Warp:
    """Some labelling tools ignore a camera's orientation tag, and the size that they state gives that away."""
    stated = int(image.get("height") or size[0]), int(image.get("width") or size[1])
    if stated == size:
        return Warp.identity(size)
    with opened(path) as photo:
        to_shown = upright_warp(photo.image, Pose(), crop=False)
    if to_shown.input_size != stated:
        sizes = f"{stated[1]} x {stated[0]} pixels, but {path} has {size[1]} x {size[0]}"
        raise InputError(f"{file} is for an image of another size: {sizes}")
    return to_shown


def _coco_shapes(annotation: dict[str, Any], size: Size) -> dict[str, Any]:
    """Boxes and polygons count from the image's edge. Keypoints name a pixel, as in MMPose and Detectron2."""
    shapes: dict[str, Any] = {}
    if "segments_info" in annotation:
        raise ValueError("panoptic labels are not read")
    if any(isinstance(part, dict) and part.get("rotation") for part in (annotation, annotation.get("attributes"))):
        raise ValueError("its box has a rotation, so export it as a polygon")
    if annotation.get("bbox"):
        corner, extent = _numbers(annotation["bbox"], "the bbox must be x, y, width and height", (2, 2))
        shapes["box"] = np.concatenate([corner, corner + extent]) - 0.5
    if np.shape(annotation.get("corners", ())) == (8,):
        shapes["corners"] = _numbers(annotation["corners"], "the corners must be x and y", (4, 2)) - 0.5
    if annotation.get("keypoints"):
        shapes["keypoints"] = _numbers(annotation["keypoints"], "keypoints must be x, y and visibility", (-1, 3))
    outline = annotation.get("segmentation")
    if isinstance(outline, dict):
        if tuple(outline["size"]) != size:
            raise ValueError(f"its mask has the size {outline['size']}, and the image {list(size)}")
        shapes["runs"] = run_lengths(outline["counts"], size)
    elif outline:
        parts = outline if isinstance(outline[0], list) else [outline]
        shapes["polygons"] = [_numbers(part, "a polygon must be x and y", (-1, 2)) - 0.5 for part in parts if part]
    return shapes


def _numbers(values: Any, rule: str, shape: tuple[int, int]) -> np.ndarray:
    try:
        return np.asarray_chkfinite(values, float).reshape(shape)
    except ValueError:
        raise ValueError(rule) from None


def _other_sides(category: dict[str, Any]) -> list[int] | None:
    """For each keypoint, the one that it becomes in a mirror."""
    names = [str(name).lower() for name in category.get("keypoints") or []]
    swapped = [re.sub("left|right", lambda side: "left" if side[0] == "right" else "right", name) for name in names]
    return [names.index(name) if name in names else place for place, name in enumerate(swapped)] or None


def coco_files(labels: DataSet, source: Path) -> dict[str, str]:
    """The text of each file, by its place among the copies. Only what these images' shapes decide is changed."""
    files = {}
    for file, content in labels.documents.items():
        images = [image for image in labels.images if image.file == file]
        annotations = {id(each.record): _annotation(each, image) for image in images for each in image.instances}
        entries = {id(image.record): _entry(image) for image in images}
        place = file.relative_to(source).as_posix() if file.is_relative_to(source) else f"annotations/{file.name}"
        if place in files:
            raise InputError(f"Two files of labels are named {file.name}: move one at a time")
        if images:
            kept = {
                "images": [entries[id(old)] for old in content["images"] if id(old) in entries],
                "annotations": [annotations[id(old)] for old in content["annotations"] if id(old) in annotations],
            }
            files[place] = json.dumps(content | kept)
    return files


def _entry(image: Labelled) -> dict[str, Any]:
    height, width = image.to_shown.output_size
    listed = image.record["file_name"]
    still_leads_there = f"/{image.name}".endswith(f"/{listed}")
    return image.record | {"file_name": listed if still_leads_there else image.name, "height": height, "width": width}


def _annotation(instance: Instance, image: Labelled) -> dict[str, Any]:
    annotation = dict(instance.record)
    if instance.box is not None:
        annotation["bbox"] = _written(np.concatenate([instance.box[:2] + 0.5, instance.box[2:] - instance.box[:2]]))
    if instance.corners is not None:
        annotation["corners"] = _written(instance.corners + 0.5)
    if instance.runs is not None:
        runs, is_packed = instance.runs.tolist(), isinstance(annotation["segmentation"]["counts"], str)
        mask = {"size": list(image.to_shown.output_size), "counts": packed(runs) if is_packed else runs}
        annotation["segmentation"] = annotation["segmentation"] | mask
    elif annotation.get("segmentation"):
        annotation["segmentation"] = [_written(polygon + 0.5) for polygon in instance.polygons]
    if instance.keypoints is not None:
        is_labelled = instance.keypoints[:, 2] > 0
        annotation["keypoints"] = _written(instance.keypoints * is_labelled[:, None])
        if "num_keypoints" in annotation:
            annotation["num_keypoints"] = int(is_labelled.sum())
    if isinstance(annotation.get("area"), int | float) and abs(instance.growth - 1) > 1e-4:
        annotation["area"] = round(annotation["area"] * instance.growth, 3)
    return annotation


def _written(values: np.ndarray) -> list[float]:
    return [int(value) if value.is_integer() else value for value in values.round(3).ravel().tolist()]
