"""Counting people by pointing at each head."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmcanon.files import read_image, write_csv, write_image
from mmcanon.reports import draw_heads

from ._task import Task


@dataclass(frozen=True)
class Count:
    """A counter's answer for one image.

    Attributes:
        count: How many heads it found.
        points: (count, 2): the x and y of each, in the pixels of the upright image.
        scores: (count,): how sure it is of each.
    """

    count: int
    points: np.ndarray
    scores: np.ndarray


class CountHeads(Task):
    predict_options = ("threshold", "tile_size")
    trained_settings = ("offset_scale",)
    backbone_strides = (8, 16)
    trains_on_crops = True

    def prediction(self, sample: Any, classes: Sequence[str]) -> Count:
        points, scores = (values.cpu().double().numpy() for values in (sample.pred_points, sample.pred_scores))
        return Count(len(points), points, scores)

    def draw(self, image: Path, prediction: Count, target: Path) -> None:
        write_image(target, draw_heads(read_image(image), prediction.points))

    def write_tables(self, out: Path, predictions: Mapping[Path, Count]) -> str:
        counts = {image: found.count for image, found in predictions.items()}
        heads = (
            [image, *head]
            for image, found in predictions.items()
            for head in np.column_stack([found.points.round(2), found.scores.round(4)]).tolist()
        )
        write_csv(out / "counts.csv", ["image", "count"], counts.items())
        write_csv(out / "points.csv", ["image", "x", "y", "score"], heads)
        return f"Counted {sum(counts.values())} people in {len(counts)} images. See {out / 'counts.csv'}"
