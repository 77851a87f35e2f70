"""A data set's labels, whatever their format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mmcanon.errors import InputError
from mmcanon.files import image_size
from mmcanon.geometry import Size, Warp


@dataclass(frozen=True)
class Instance:
    """One labelled object. Coordinates count from pixel centres."""

    number: int  # COCO's id, or YOLO's row from 1
    category: int  # a place in the data set's classes
    record: Any  # COCO's annotation, or what else YOLO's row holds
    box: np.ndarray | None = None  # x1, y1, x2, y2
    polygons: Sequence[np.ndarray] = ()
    keypoints: np.ndarray | None = None  # (k, 3)
    runs: np.ndarray | None = None  # of a mask
    flip_indices: Sequence[int] | None = None
    corners: np.ndarray | None = None  # (4, 2): where a turn has taken a box that has no outline
    growth: float = 1  # of its area, since it was read

    @property
    def bounds(self) -> np.ndarray | None:
        """The box, or else the one around the polygons."""
        if self.box is not None or not self.polygons:
            return self.box
        return box_around(np.concatenate(self.polygons))


@dataclass(frozen=True)
class Labelled:
    """What one file says of one image. `to_shown` leads from the frame of its labels to the image as it is shown."""

    name: str
    file: Path
    to_shown: Warp
    instances: list[Instance]
    record: Any = None  # COCO's entry for the image


@dataclass(frozen=True)
class DataSet:
    """`documents` holds the content of each COCO file, or of YOLO's data.yaml or list of classes."""

    kind: str
    classes: list[str]
    images: list[Labelled]
    documents: dict[Path, Any] = field(default_factory=dict)


def box_around(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def shown_size(image: Path) -> Size | None:
    """None for an unreadable image, which the run names among the others."""
    try:
        return image_size(image)
    except InputError:
        return None
