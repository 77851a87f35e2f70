"""Accuracy for images with several labels."""

from collections.abc import Sequence
from typing import Any

from mmengine.evaluator import BaseMetric

from mmcanon.errors import InputError
from mmcanon.registry import METRICS


@METRICS.register_module()
class ExactMatch(BaseMetric):
    """The percentage of images whose classes with a score of at least `thr` are exactly their labels."""

    default_prefix = "multi-label"

    def __init__(self, thr: float = 0.5, **kwargs: Any) -> None:
        if not 0 < thr < 1:
            raise InputError(f"ExactMatch: thr must lie in (0, 1), not {thr}")
        super().__init__(**kwargs)
        self.thr = thr

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            predicted = (sample["pred_score"] >= self.thr).nonzero().flatten()
            self.results.append(set(predicted.tolist()) == set(sample["gt_label"].tolist()))

    def compute_metrics(self, results: list[bool]) -> dict[str, float]:
        return {"accuracy": 100 * sum(results) / len(results)}
