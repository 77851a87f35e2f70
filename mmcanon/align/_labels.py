"""Moving a data set's labels with its images, so that they are never left behind."""

import itertools
import json
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmcanon.canon import upright_warp
from mmcanon.errors import InputError, InputWarning
from mmcanon.files import EarlierRun, file_digest, files_below, name_some, path_key, read_json, write_bytes, write_json
from mmcanon.geometry import Pose, Warp, frame_box

from ._datasets import DataSet, Instance, Labelled, coco_files, mask_of, runs_of, yolo_files, yolo_label_name, yolo_rows
from ._photos import opened, thread_map

_COPIES = "aligned"
_LEDGER = ".align-cache/labels-1.json"  # the digest of each file that was written
_COCO_NAME = re.compile(rb'"file_name"\s*:\s*("(?:[^"\\]|\\.)*")')
_OTHER_FORMATS = {".xml": b"<object", ".json": b'"shapes"'}  # Pascal VOC's and LabelMe's


def require_no_labels(source: Path, names: Sequence[str]) -> None:
    """Refuse to copy images that have labels in or beside their folder, since those would not fit the copies."""
    ignore = "add --no-labels to copy the images alone"
    # A data set's images are often a link to another disk.
    for folder in {Path(os.path.normpath(source.absolute())), source.resolve()}:
        found = _coco_nearby(folder, names) or list(itertools.islice(_yolo_nearby(folder, names), 1))
        if found:
            path = _to_pass(found, folder)
            raise InputError(f"These images have labels: add --labels {path} to move them too, or {ignore}")
    for name in names:
        for suffix, mark in _OTHER_FORMATS.items():
            file = (source / name).with_suffix(suffix)
            for place in (file, *(parent / "Annotations" / file.name for parent in file.parents[1:2])):
                if place.is_file() and mark in place.read_bytes():
                    raise InputError(f"{place} holds labels: convert them to COCO or YOLO for --labels, or {ignore}")


def _yolo_nearby(source: Path, names: Iterable[str]) -> Iterator[Path]:
    for name in names:
        text = Path(name).with_suffix(".txt")
        usual = Path(yolo_label_name((source / name).as_posix()))
        places = usual, source / text, source / "labels" / text, source.parent / "labels" / text
        yield from (file for file in places if file.is_file() and _holds_rows(file))


def _coco_nearby(source: Path, names: Iterable[str]) -> list[Path]:
    files = [file for file in files_below(source) if file.suffix.lower() == ".json"]
    for folder in source.parents[: 2 if source.parent.name == "images" else 1]:
        files += sorted([*folder.glob("*.json"), *folder.glob("[aA]nnotations/*.json")])
    last_parts = {path_key(name).rpartition("/")[2] for name in names}
    return [file for file in files if _lists_any(file, last_parts)]


def _to_pass(files: Sequence[Path], source: Path) -> Path:
    """The path with which `--labels` finds these files."""
    first = files[0]
    if first.suffix != ".txt" and (len(files) == 1 or not first.is_relative_to(source)):
        return first if len(files) == 1 else first.parent
    if first.is_relative_to(source):
        return source
    return next(folder for folder in first.parents[::-1] if not source.is_relative_to(folder))


def _holds_rows(file: Path) -> bool:
    """A caption beside its image is no label."""
    try:
        return bool(yolo_rows(file))
    except InputError:
        return False


def _lists_any(file: Path, last_parts: set[str]) -> bool:
    """Without parsing it, since a folder may hold many files of hundreds of megabytes."""
    try:
        content = file.read_bytes().replace(b"\0", b"")  # which makes ASCII of UTF-16
        listed = (json.loads(match[1].decode(errors="replace")) for match in _COCO_NAME.finditer(content))
        return b'"annotations"' in content and any(path_key(name).rpartition("/")[2] in last_parts for name in listed)
    except (OSError, ValueError):
        return False


def write_labels(
    labels: DataSet | None,
    source: Path,
    poses: Mapping[str, Pose],
    out: Path,
    *,
    crop: bool = False,
    earlier: EarlierRun | None = None,
) -> str:
    """Bring the labels in `out/aligned` up to date with the copies of these photos, and say what was done.

    Without `labels`, those of an earlier run are put aside, since they may not fit any more.
    """
    source, earlier = source.resolve(), earlier or EarlierRun(out)
    if labels is None:
        _replace_files({}, out, earlier)
        return ""
    before = [image for image in labels.images if image.name in poses]
    after = list(thread_map(lambda image: _moved_image(image, source, poses[image.name], crop), before))
    moved = replace(labels, images=after)
    files = coco_files(moved, source) if labels.kind == "COCO" else yolo_files(moved, source, out / _COPIES, poses)
    _replace_files(files, out, earlier)
    used = {image.file for image in labels.images}
    unlabelled = poses.keys() - {image.name for image in before}
    nearby = [*_coco_nearby(source, poses), *_yolo_nearby(source, poses if labels.kind == "COCO" else unlabelled)]
    if others := sorted(set(nearby) - used):
        warnings.warn(f"Left behind (not given by --labels): {name_some(others)}", InputWarning, stacklevel=2)

    instances = [instance for image in after for instance in image.instances]
    note = f"Moved {len(instances):,} {labels.kind} labels of {len(after):,} images to {out / _COPIES}."
    if unlabelled:
        note += f" Images without labels: {len(unlabelled):,}."
    if lost := sum(len(image.instances) for image in before) - len(instances):
        note += f" Left out, as empty or outside the copy: {lost:,}."
    if loose := sum(instance.corners is not None for instance in instances):
        place = "the field 'corners'" if labels.kind == "COCO" else out / _COPIES / "corners"
        note += f" {loose:,} boxes have no outline, so they grew to hold their turned corners, which are in {place}."
    return note


def _replace_files(files: Mapping[str, str], out: Path, earlier: EarlierRun) -> None:
    """Only a file that is as it was written is replaced. Any other in its place is moved to `earlier`."""
    folder, ledger = out / _COPIES, out / _LEDGER
    written = read_json(ledger) if ledger.exists() else {}
    earlier.move(*(folder / name for name in written if name not in files))
    for name, text in files.items():
        file, content = folder / name, text.encode(errors="surrogateescape")
        if not file.is_file() or file.read_bytes() != content:
            if file_digest(file) != written.get(name):
                earlier.move(file)
            write_bytes(file, content)
    if files or written:
        write_json(ledger, {name: file_digest(folder / name) for name in files})


def _moved_image(image: Labelled, source: Path, pose: Pose, crop: bool) -> Labelled:
    with opened(source / image.name) as photo:
        warp = upright_warp(photo.image, pose, crop=crop)
        stored_to_shown = upright_warp(photo.image, Pose(), crop=False)
    warp = warp @ stored_to_shown.inverse() @ image.to_shown
    instances = [moved for instance in image.instances if (moved := _moved(instance, warp))]
    return replace(image, to_shown=Warp.identity(warp.output_size), instances=instances)


def _moved(instance: Instance, warp: Warp) -> Instance | None:
    """None if nothing of it is left in the frame."""
    given: dict[str, Any] = {}
    if instance.box is not None:
        given["boxes"] = [[*instance.box[:2], *np.maximum(instance.box[:2], instance.box[2:])]]
    if instance.keypoints is not None:
        given["keypoints"] = [_onto_frame(instance.keypoints, warp)]
    if instance.runs is not None and instance.runs[1::2].any():
        given["masks"] = [mask_of(instance.runs, warp.input_size)]
    outline, corners = [polygon for polygon in instance.polygons if _area([polygon])], instance.corners
    is_bare = instance.box is not None and not outline and "masks" not in given
    if is_bare:
        x1, y1, x2, y2 = given["boxes"][0]
        outline = [np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]]) if corners is None else corners]
    if outline:
        given["polygons"] = [outline]
    if not given:  # such as a caption
        return None if instance.polygons or instance.runs is not None else instance
    seen = warp.warp_labels(**given, flip_indices=instance.flip_indices if _can_flip(instance) else None)
    if not len(seen.index):
        return None

    moved: dict[str, Any] = {"polygons": (), "corners": None}
    axes = np.abs(warp.jacobians([0, 0])[0])
    is_slanted = bool(axes.min(axis=0).max() > 1e-6 * axes.max())
    if seen.boxes is not None:
        # A labeller's box need not be the one around the outline, so it is kept wherever it stays a box.
        own = seen.boxes if is_slanted else warp.warp_labels(boxes=given["boxes"]).boxes
        moved["box"] = own[0] if own is not None and len(own) else seen.boxes[0]
    if seen.keypoints is not None:
        moved["keypoints"] = seen.keypoints[0]
    if seen.masks is not None:
        moved |= {"runs": runs_of(seen.masks[0]), "growth": seen.masks[0].sum() / given["masks"][0].sum()}
    elif instance.runs is not None:
        moved["runs"] = runs_of(np.zeros(warp.output_size, np.uint8))
    if seen.polygons is not None:
        moved["growth"] = _area(seen.polygons[0]) / (_area(outline) or 1)
        if not is_bare:
            moved["polygons"] = seen.polygons[0]
        elif is_slanted or corners is not None:
            moved["corners"] = warp.warp_points(outline[0])
    return replace(instance, **moved)


def _can_flip(instance: Instance) -> bool:
    return instance.keypoints is not None and len(instance.flip_indices or ()) == len(instance.keypoints)


def _onto_frame(keypoints: np.ndarray, warp: Warp) -> np.ndarray:
    """Tools hold a point at x = width, which is just outside the last pixel."""
    start, end = frame_box(warp.input_size).reshape(2, 2)
    held = keypoints[:, :2].clip(start + 1e-3, end - 1e-3)
    is_near = (np.abs(held - keypoints[:, :2]) < 0.51).all(axis=1, keepdims=True)
    return np.column_stack([np.where(is_near, held, keypoints[:, :2]), keypoints[:, 2]])


def _area(polygons: Sequence[np.ndarray]) -> float:
    return sum(cv2.contourArea(polygon.astype(np.float32)) for polygon in polygons)
