"""Counting and localisation for MMEngine's evaluators."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from mmengine.evaluator import BaseMetric

from mmcanon.errors import InputError
from mmcanon.evaluation import best_threshold, counting_metrics
from mmcanon.registry import METRICS

from ._frames import unscaled

__all__ = ["CrowdMetric"]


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
            heads = unscaled(sample["gt_points"], sample.get("scale_factor"))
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
