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
from mmcanon.geometry import Pose, Size, Warp, frame_box, in_frame

from ._datasets import (
    DataSet,
    Instance,
    Labelled,
    box_around,
    coco_files,
    mask_of,
    runs_of,
    yolo_files,
    yolo_label_name,
    yolo_rows,
)
from ._photos import opened, thread_map

_COPIES = "aligned"
_LEDGER = ".align-cache/labels-1.json"  # the digest of each file that was written
_COCO_NAME = re.compile(rb'"file_name"\s*:\s*("(?:[^"\\]|\\.)*")')
_OTHER_FORMATS = {".xml": b"<object", ".json": b'"shapes"'}  # Pascal VOC's and LabelMe's
_FOR_LABELS = re.compile(r"(annotation|label|mask)s?(txt|_\w+)?", re.IGNORECASE)  # with DOTA's and KITTI's names


def require_no_labels(source: Path, names: Sequence[str]) -> None:
    """Refuse to copy images that have labels in or beside their folder, since those would not fit the copies."""
    ignore = "add --no-labels to copy the images alone"
    # A data set's images are often a link to another disk.
    for folder in {Path(os.path.normpath(source.absolute())), source.resolve()}:
        found = _coco_nearby(folder, names) or list(itertools.islice(_yolo_nearby(folder, names), 1))
        if found:
            path = _to_pass(found, folder)
            raise InputError(f"These images have labels: add --labels {path} to move them too, or {ignore}")
        if other := next(_others_nearby(folder, names), None):
            raise InputError(f"{other} holds labels: give them to --labels as COCO or YOLO files, or {ignore}")


def _others_nearby(source: Path, names: Sequence[str]) -> Iterator[Path]:
    """Files that are named after an image, and that lie in a folder for labels or have a known format."""
    images = {source / name for name in names if not any(map(_FOR_LABELS.fullmatch, name.split("/")[:-1]))}
    stems = {image.stem for image in images}
    beside = [child for folder in _above(source) for child in folder.glob("*") if _FOR_LABELS.fullmatch(child.name)]
    for folder in filter(Path.is_dir, (source, *beside)):
        for file in files_below(folder):
            if file.stem in stems and file not in images:
                mark, folders = _OTHER_FORMATS.get(file.suffix.lower()), file.parent.relative_to(folder.parent).parts
                if any(map(_FOR_LABELS.fullmatch, folders)) or (mark and mark in file.read_bytes()):
                    yield file


def _above(source: Path) -> Sequence[Path]:
    """The folders in which a data set keeps its labels beside these images."""
    return source.parents[: 2 if source.parent.name == "images" else 1]


def _yolo_nearby(source: Path, names: Iterable[str]) -> Iterator[Path]:
    for name in names:
        text = Path(name).with_suffix(".txt")
        usual = Path(yolo_label_name((source / name).as_posix()))
        places = usual, source / text, source / "labels" / text, source.parent / "labels" / text
        yield from (file for file in places if file.is_file() and _holds_rows(file))


def _coco_nearby(source: Path, names: Iterable[str]) -> list[Path]:
    files = [file for file in files_below(source) if file.suffix.lower() == ".json"]
    for folder in _above(source):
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
    instances = [_moved(instance, warp) for instance in image.instances]
    picture = warp.warp_boxes(frame_box(warp.input_size))[0]
    if np.abs(_clipped(picture, warp.output_size) - picture).max() > 0.5:
        instances = [rest for instance in instances if (rest := _cut(instance, warp.output_size))]
    return replace(image, to_shown=Warp.identity(warp.output_size), instances=instances)


def _moved(instance: Instance, warp: Warp) -> Instance:
    """All of it, even where it reaches beyond its image."""
    linear = warp.jacobians([0, 0])[0]
    is_slanted = np.abs(linear).min(axis=0).max() > 1e-6 * np.abs(linear).max()
    polygons = [warp.warp_points(polygon) for polygon in instance.polygons]
    moved: dict[str, Any] = {"polygons": polygons, "growth": abs(np.linalg.det(linear))}
    outline = np.concatenate(polygons) if _area(polygons) else None
    if instance.keypoints is not None:
        keypoints = instance.keypoints
        if warp.mirrors and instance.flip_indices and len(instance.flip_indices) == len(keypoints):
            keypoints = keypoints[list(instance.flip_indices)]
        moved["keypoints"] = np.column_stack([warp.warp_points(keypoints[:, :2]), keypoints[:, 2]])
    if instance.runs is not None:
        before = mask_of(instance.runs, warp.input_size)
        after = warp.warp_mask(before)
        moved["runs"] = runs_of(after)
        if before.any():
            moved["growth"] = after.sum() / before.sum()
        if after.any():
            left, top, width, height = cv2.boundingRect(after)
            outline = np.array([[left, top], [left + width, top + height]]) - 0.5
    if instance.box is None:
        return replace(instance, **moved)

    x1, y1, x2, y2 = instance.box
    corners = [[x1, y1], [x2, y1], [x2, y2], [x1, y2]] if instance.corners is None else instance.corners
    if instance.corners is not None or (is_slanted and outline is None):
        moved["corners"] = warp.warp_points(corners)
    if is_slanted:
        moved["box"] = box_around(moved["corners"] if outline is None else outline)
    else:  # a labeller's box need not be the one around the outline, so it is kept wherever it stays a box
        moved["box"] = box_around(warp.warp_points([[x1, y1], [x2, y2]]))
    return replace(instance, **moved)


def _cut(instance: Instance, size: Size) -> Instance | None:
    """What lies within a frame of this size, or None if nothing does."""
    frame, cut = Warp.identity(size), instance
    outline = instance.polygons or ([] if instance.corners is None else [instance.corners])
    if area := _area(outline):
        parts = [part for seen in frame.warp_labels(polygons=[outline]).polygons or () for part in seen]
        cut = replace(cut, polygons=parts if instance.polygons else (), growth=instance.growth * _area(parts) / area)
        if instance.box is not None and 0 < _area(parts) < area:
            cut = replace(cut, box=box_around(np.concatenate(parts)))
    elif instance.polygons and instance.box is None:
        return None
    is_seen = cut.growth > 0
    if instance.keypoints is not None:
        x, y, visibility = instance.keypoints.T
        cut = replace(cut, keypoints=np.column_stack([x, y, visibility * in_frame(x + 1j * y, size)]))
    if cut.box is not None:
        box = _clipped(cut.box, size)
        cut, is_seen = replace(cut, box=box), is_seen and all(box[2:] > box[:2])
    return cut if is_seen else None


def _clipped(box: np.ndarray, size: Size) -> np.ndarray:
    return box.reshape(2, 2).clip(*frame_box(size).reshape(2, 2)).ravel()


def _area(polygons: Sequence[np.ndarray]) -> float:
    return sum(cv2.contourArea(polygon.astype(np.float32)) for polygon in polygons)
