"""Counting people by pointing at each head."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from torch import Tensor

from mmcanon.files import image_size, read_image, write_csv, write_image
from mmcanon.reports import Gallery, Panel, draw_heads

from ._task import SHOWN, SIDE, Exported, Framed, Mistakes, Output, Robustness, Task, short_name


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


class _Miscounts(Mistakes):
    def gallery(self) -> Gallery:
        exhibits = []
        for sample in sorted(filter(self._miss, self.samples), key=self._miss, reverse=True)[: SHOWN // 2]:
            image = read_image(sample.img_path, 3 * SIDE)
            points = (self._found(sample) + 0.5) * len(image) / image_size(sample.img_path)[0] - 0.5
            text = f"Counted {len(points):,}, where {len(sample.gt_points):,} are labelled"
            exhibits.append(Panel(np.asarray(draw_heads(image, points)), text, path=short_name(sample)))
        note = "These validation images are counted worst. Each dot is a head that the model found."
        return Gallery(note if exhibits else "Every validation image was counted exactly.", exhibits, is_wide=True)

    def _found(self, sample: Any) -> np.ndarray:
        """At the threshold that this validation has chosen since."""
        return sample.candidate_points[sample.candidate_scores > self.model.current_threshold].numpy()

    def _miss(self, sample: Any) -> int:
        return abs(len(self._found(sample)) - len(sample.gt_points))


class _ExportedCounter(Exported):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.outputs = {
            "count": Output("(batch,): how many heads each image has", 0),
            "points": Output("(heads, 2): the x and y of each in the input's pixels, one image after another", 0.05),
            "scores": Output("(heads,): how sure the model is of each"),
        }
        self._threshold = model.current_threshold
        model.channels_last = False  # the runtime chooses its own layout

    def __call__(self, framed: Framed) -> tuple[Tensor, ...]:
        points, scores = self.model.candidates(*framed)
        counted = scores > self._threshold
        places = counted.flatten().nonzero()[:, 0]
        return counted.sum(1), points.flatten(0, 1).index_select(0, places), scores.flatten().index_select(0, places)

    def differences(self, found: Mapping[str, np.ndarray], predictions: Sequence[Count]) -> dict[str, np.ndarray]:
        """Tiles list the heads in another order, and one that lies on the threshold may fall either way."""
        heads = np.split(np.column_stack([found["points"], found["scores"]]), found["count"].cumsum()[:-1])
        unmatched, gaps = 0, [np.zeros((1, 3))]
        for ours, prediction in zip(heads, predictions, strict=True):
            theirs = np.column_stack([prediction.points, prediction.scores])
            for some, others in ((ours, theirs), (theirs, ours)):
                sure = some[some[:, 2] > self._threshold + self.outputs["scores"].tolerance]
                unmatched += max(len(sure) - len(others), 0)
                if len(others):
                    gaps.append(sure - others[KDTree(others).query(sure)[1]])
        return {"count": np.array(unmatched), "points": np.vstack(gaps)[:, :2], "scores": np.vstack(gaps)[:, 2]}


class CountHeads(Task):
    mistakes = _Miscounts
    robustness = Robustness({"type": "mmcanon.CrowdMetric"}, ("mae", "rmse", "precision@8", "recall@8", "f1@8"))
    predict_options = ("threshold", "tile_size")
    trained_settings = ("offset_scale",)
    backbone_strides = (8, 16)
    trains_on_crops = True

    def prediction(self, sample: Any, classes: Sequence[str]) -> Count:
        points, scores = (values.cpu().double().numpy() for values in (sample.pred_points, sample.pred_scores))
        return Count(len(points), points, scores)

    def exported(self, model: Any) -> Exported:
        return _ExportedCounter(model)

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

    def next_steps(self, model: Any, run: str, folder: Callable[[str], str]) -> dict[str, str]:
        return {
            "Run it on a folder of images": f"mmcanon predict {run} {folder('images')}",
            "See how it copes with a tilted camera": f"mmcanon robustness {run}",
            "Export it as an ONNX file": f"mmcanon export model {run}",
        }
