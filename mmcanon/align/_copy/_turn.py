"""What is done to one picture of a file, and what could not follow it."""

import io
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np
from PIL import Image

from mmcanon.canon import warp_photo
from mmcanon.files import ORIENTATIONS, Photo
from mmcanon.geometry import Pose, Size, Warp, framed, moves_whole_pixels

_THUMBNAIL_SIDE = 160


@dataclass(frozen=True)
class Turn:
    """A decoded picture, and the warp from its pixels to the copy's.

    A file's pictures share `lost`, the parts that the copy lacks, and `unturned`, those that it keeps as they were.
    """

    photo: Photo
    warp: Warp
    crop: bool
    stored_as: int = 1  # an orientation tag that the decoder has already followed
    lost: set[str] = field(default_factory=set)
    unturned: set[str] = field(default_factory=set)

    @property
    def is_exact(self) -> bool:
        return moves_whole_pixels(self.warp)

    @property
    def swaps_sides(self) -> bool:
        along, across = abs(np.asarray(self.from_stored.matrix)[0, :2])
        return bool(across > along)

    @property
    def orientation(self) -> int:
        """The value of EXIF's tag that makes a viewer do this exact turn."""
        size, matrix = self.from_stored.input_size, np.asarray(self.from_stored.matrix)
        return next(tag for tag in ORIENTATIONS if (matrix == _viewing(tag, size).matrix).all())

    @property
    def from_stored(self) -> Warp:
        """Metadata speaks of the pixels as they lie in the file."""
        tag = self.stored_as if self.stored_as in ORIENTATIONS else 1
        size = self.warp.input_size
        return self.warp @ _viewing(tag, size[::-1] if ORIENTATIONS[tag][1] % 2 else size)

    def on(self, photo: Photo) -> "Turn":
        """For a picture of the same scene at another size, such as a gain map."""
        size, frame = (photo.image.height, photo.image.width), self.warp.output_size
        if self.is_exact:
            linear = np.asarray(self.warp.matrix)[:2, :2]
            warp = Warp.about_centre(size, size if linear[0, 0] else size[::-1], linear)
        else:
            height, width = (max(round(side * size[0] / self.warp.input_size[0]), 1) for side in frame)
            warp = Warp.resize(frame, (height, width)) @ self.warp @ Warp.resize(size, self.warp.input_size)
        return replace(self, photo=photo, warp=warp)

    def pixels(self, picture: Any) -> Any:
        """A PIL image forgets its metadata, since some encoders would fall back on that."""
        turned = warp_photo(picture, self.warp, crop=self.crop)
        if isinstance(turned, Image.Image):
            turned.info = {name: value for name, value in turned.info.items() if name == "transparency"}
        return turned

    def box(self, corners: np.ndarray) -> np.ndarray | None:
        """The visible part of the box around (2, 2) corners, or None. Both count from the frame's outer corner."""
        moved = self.from_stored.warp_boxes([corners.ravel() - 0.5]).reshape(2, 2) + 0.5
        frame = self.warp.output_size[::-1]
        if (moved[1] < 0).any() or (moved[0] > frame).any():
            self.lost.add("regions outside the new frame")
            return None
        return moved.clip(0, frame)

    def thumbnail(self) -> Image.Image:
        """The copy, small and in RGB."""
        small = Image.fromarray(self.photo.rgb(as_stored=True))
        small.thumbnail((2 * _THUMBNAIL_SIDE, 2 * _THUMBNAIL_SIDE))
        small = self.on(Photo(small)).pixels(small)
        small.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        return small


def saved(image: Image.Image, kind: str, **options: Any) -> bytes:
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def saved_deep(levels: np.ndarray, suffix: str, *options: int) -> bytes:
    """Pillow cannot write these (h, w, 1, 3 or 4) levels, and OpenCV can."""
    ordered = levels if levels.shape[2] == 1 else levels[..., [2, 1, 0, 3][: levels.shape[2]]]
    return cv2.imencode(suffix, ordered, options)[1].tobytes()


def _viewing(orientation: int, size: Size) -> Warp:
    mirror, quarters = ORIENTATIONS[orientation]
    return framed(Pose.from_degrees(90 * quarters, mirror=mirror), size, "whole")
