"""Upright crops and clips of boxes. They are copies too, and stand in the same folder and ledger as those of photos."""

import io
import json
import math
from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np
from PIL import Image
from rich.progress import Progress

from mmcanon.canon import PoseRow, box_warp
from mmcanon.files import file_digest, write_bytes
from mmcanon.geometry import Pose

from ._copies import _LEDGER, _read_ledger, set_copies_aside
from ._results import Results

_LEAST_SIDE = 16


def crop_side(diagonal: float, frame_size: tuple[int, ...]) -> int:
    """The side that holds a box at any turn, without resizing it. It is even, as a video's must be."""
    return max(2 * math.ceil(min(diagonal, math.hypot(*frame_size[:2])) / 2), _LEAST_SIDE)


def upright_pixels(pixels: np.ndarray, box: np.ndarray, row: PoseRow, side: int, pixel_aspect: float) -> np.ndarray:
    warp = box_warp(pixels.shape, box, side, Pose.from_degrees(*row.parts), side=side, pixel_aspect=pixel_aspect)
    return warp.warp_image(pixels)


def upright_crop(pixels: np.ndarray, box: np.ndarray, row: PoseRow, pixel_aspect: float = 1.0) -> bytes:
    side = crop_side(math.hypot((box[2] - box[0]) * pixel_aspect, box[3] - box[1]), pixels.shape)
    file = io.BytesIO()
    Image.fromarray(upright_pixels(pixels, box, row, side, pixel_aspect)).save(file, "JPEG", quality=95, subsampling=0)
    return file.getvalue()


def write_crops(
    recipes: Mapping[str, str],
    make: Callable[[list[str]], Iterable[tuple[str, bytes | None]]],
    results: Results,
    progress: Progress,
    *,
    keep: Collection[str],
) -> None:
    """Bring these files up to date with their recipes, and put aside the copies that are not to `keep`.

    `make` takes the names that are due, and yields each with its content, or with None once it has written the file.
    Only a file that is as it was written is replaced.
    """
    set_copies_aside(results.folder, results.earlier, keep=keep)
    ledger, folder = _read_ledger(results.folder), results.copies
    due = [
        name
        for name, recipe in recipes.items()
        if name not in ledger or ledger[name]["from"] != recipe or not (folder / name).exists()
    ]
    for name in due:
        if name not in ledger or ledger[name]["digest"] != file_digest(folder / name):
            results.earlier.move(folder / name)
    if not due:
        return
    with (results.folder / _LEDGER).open("a", buffering=1) as file:
        for name, content in progress.track(make(due), len(due), description="Writing copies"):
            if content is not None:
                write_bytes(folder / name, content)
            entry = {"name": name, "from": recipes[name], "digest": file_digest(folder / name), "flaws": []}
            print(json.dumps(entry), file=file)
