"""Scoring a counter, at its best threshold in validation, and drawing what it finds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from mmengine.dist import master_only
from mmengine.evaluator import BaseMetric
from mmengine.structures import BaseDataElement
from mmengine.visualization import Visualizer

from mmcanon.errors import InputError
from mmcanon.evaluation import best_threshold, counting_metrics
from mmcanon.files import write_image
from mmcanon.registry import METRICS, VISUALIZERS
from mmcanon.reports import draw_heads

from .transforms import in_file_pixels

__all__ = ["CrowdMetric", "CrowdVisualizer"]


class _Image(NamedTuple):
    points: np.ndarray
    scores: np.ndarray
    heads: np.ndarray


@METRICS.register_module()
class CrowdMetric(BaseMetric):
    """MAE, root MSE, and precision, recall and F1 within each of `radii`, in the pixels of the image files."""

    default_prefix = "crowd"

    def __init__(self, radii: Sequence[float] = (4, 8), **kwargs: Any) -> None:
        if not isinstance(radii, Sequence) or not all(radius > 0 for radius in radii):
            raise InputError(f"CrowdMetric: radii must be a list of numbers above 0, not {radii!r}")
        super().__init__(**kwargs)
        self.radii = radii
        self.picks_threshold = False  # only `ThresholdHook` turns this on, and only for validation

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        kind = "candidate" if self.picks_threshold else "pred"
        for sample in data_samples:
            heads = in_file_pixels(sample["gt_points"], sample)
            parts = sample[f"{kind}_points"], sample[f"{kind}_scores"], heads
            self.results.append([part.cpu().double().numpy() for part in parts])

    def compute_metrics(self, results: list[list[np.ndarray]]) -> dict[str, float]:
        images = [_Image(*parts) for parts in results]
        heads = [image.heads for image in images]
        if not self.picks_threshold:
            return counting_metrics([image.points for image in images], heads, self.radii)
        threshold = best_threshold([image.scores for image in images], [len(points) for points in heads])
        found = [image.points[image.scores > threshold] for image in images]
        return {**counting_metrics(found, heads, self.radii), "threshold": threshold}


@VISUALIZERS.register_module()
class CrowdVisualizer(Visualizer):
    """Draws the predicted heads, through the method that MMPretrain's `VisualizationHook` calls."""

    @master_only
    def visualize_cls(
        self,
        image: np.ndarray,
        data_sample: BaseDataElement,
        name: str = "",
        step: int = 0,
        show: bool = False,
        wait_time: float = 0,
        out_file: str | None = None,
        **for_classifiers: Any,
    ) -> None:
        picture = draw_heads(image, data_sample.pred_points.cpu().numpy())
        if show:
            self.show(np.asarray(picture), win_name=name, wait_time=wait_time)
        if out_file is None:
            self.add_image(name, np.asarray(picture), step)
        else:
            write_image(out_file, picture)
