"""Aligned copies of the full-size photos."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from rich.progress import Progress

from mmcanon.canon._pose_file import PoseRow
from mmcanon.errors import InputError
from mmcanon.files import atomic_path
from mmcanon.geometry import Pose

from ._cache import Shelf, file_stamp
from ._photos import in_threads, opened

_KEPT_MODES = ("L", "LA", "RGB", "RGBA", "CMYK", "I", "F")
_OPTIONS: dict[str, dict[str, Any]] = {
    "AVIF": {"quality": 95},
    "BMP": {},
    "GIF": {},
    "JPEG": {"quality": 95},
    "PNG": {},
    "PPM": {},
    "TIFF": {"compression": "tiff_adobe_deflate"},
    "WEBP": {"quality": 95},
}


def write_copies(
    source: Path, rows: Mapping[str, PoseRow], folder: Path, written: Shelf, progress: Progress
) -> dict[str, str]:
    """Write the copies that are missing, or whose photo or pose has changed. Returns why any cannot be read."""
    stamps = {name: file_stamp(source / name, *_stamped(row)) for name, row in rows.items()}
    due = [name for name in rows if written.get(name, stamps[name]) is None or not (folder / name).exists()]

    def write(name: str) -> str | None:
        try:
            write_copy(source / name, Pose.from_degrees(*rows[name].parts), folder / name)
        except InputError as error:
            return str(error).removeprefix(f"{source / name} ")
        return None

    faults = {}
    results = progress.track(in_threads(write, due), len(due), description="Writing copies")
    for name, fault in zip(due, results, strict=True):
        if fault:
            faults[name] = fault
        else:
            written.put(name, stamps[name])
    return faults


def write_copy(original: Path, pose: Pose, target: Path) -> None:
    """Undo the pose in one resampling. The frame is the original's, on its side if that is nearer to the turn."""
    with opened(original) as whole:
        photo = whole.image
        photo.format = whole.format
        # The original's format, whatever its name says. A camera's MPO is a JPEG with previews.
        kind = "JPEG" if photo.format == "MPO" else photo.format if photo.format in _OPTIONS else "TIFF"
        size, profile = (photo.height, photo.width), photo.info.get("icc_profile")
        mode, pixels = _pixels(photo)
        photo.close()  # frees up to 400 MB
        frame = size[::-1] if 45 < abs(pose.degrees.item()) < 135 else size
        pixels = pose.inverse().as_warp(size, frame).warp_image(pixels, fill=(0, 0, 0, 255) if mode == "CMYK" else 0)
        with atomic_path(target) as partial:
            copy = Image.frombuffer(mode, frame[::-1], np.ascontiguousarray(pixels), "raw", mode, 0, 1)
            copy.save(partial, kind, icc_profile=profile, **_OPTIONS[kind])


def _stamped(row: PoseRow) -> tuple[object, ...]:
    """Shift and mirror count only if they are used, so that the copies of version 0.1 stay valid."""
    return row.parts if any(row.shift) or row.mirror else row.parts[:2]


def _pixels(photo: Image.Image) -> tuple[str, np.ndarray]:
    """A mode whose values can be blended, as near to the stored one as there is, and the pixels in it."""
    if photo.mode.startswith("I;16"):
        return "I;16", np.asarray(photo).astype("<u2")
    if photo.mode in _KEPT_MODES:
        return photo.mode, np.asarray(photo)
    mode = "L" if photo.mode == "1" else "RGBA" if photo.has_transparency_data else "RGB"
    return mode, np.asarray(photo.convert(mode))
