"""mAP and CMC for MMEngine's evaluators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from logging import WARNING
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from mmcanon.errors import InputError
from mmcanon.evaluation import JUNK, RankingResult, Reranker, same_threshold, score_ranking, squared_distances
from mmcanon.registry import METRICS


@dataclass(frozen=True)
class _Image:
    embedding: np.ndarray
    identity: int
    camera: int | None
    is_query: bool


@METRICS.register_module()
class RankingMetric(BaseMetric):
    """`mAP` and `rank<k>` in percent, and the same after re-ranking as `reranked/...`.

    The dataset sets the protocol: where its samples name their cameras, a match from the query's own is left out.

    Args:
        ranks: Where to read the cumulative matching curve.
        rerank: False, True, or the arguments of `mmcanon.evaluation.Reranker`.
    """

    default_prefix = "reid"

    def __init__(
        self, ranks: Sequence[int] = (1, 5, 10), rerank: bool | Mapping[str, Any] = True, **kwargs: Any
    ) -> None:
        if not isinstance(ranks, Sequence) or not all(isinstance(rank, int) and rank >= 1 for rank in ranks):
            raise InputError(f"RankingMetric: ranks must be a list of positive whole numbers, not {ranks!r}")
        super().__init__(**kwargs)
        self.ranks = ranks
        self.reranker = Reranker(**rerank) if isinstance(rerank, Mapping) else Reranker() if rerank else None
        self.picks_threshold = False  # only `ThresholdHook` turns this on, and only for validation

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            if "camera" not in sample or "is_query" not in sample:
                raise InputError("RankingMetric needs PackInputs with algorithm_keys=('camera', 'is_query')")
            embedding = sample["embedding"].cpu().numpy()
            self.results.append(_Image(embedding, int(sample["gt_label"]), sample["camera"], sample["is_query"]))

    def compute_metrics(self, results: list[_Image]) -> dict[str, float]:
        sides = [[image for image in results if image.is_query == is_query] for is_query in (True, False)]
        if not all(sides):
            raise InputError("RankingMetric needs both the queries and the gallery: give the dataset split='test'")
        embeddings = [np.stack([image.embedding for image in side]) for side in sides]
        labels: list[Any] = [[image.identity for image in side] for side in sides]
        if all(image.camera is not None for image in results):
            labels += [[image.camera for image in side] for side in sides]
        plain = score_ranking(squared_distances(*embeddings), *labels)
        if unmatched := len(sides[0]) - len(plain.queries):
            print_log(
                f"{unmatched} of {len(sides[0])} queries have no match to find, and are left out", "current", WARNING
            )
        figures = self._figures(plain)
        if self.reranker is not None:
            figures |= self._figures(score_ranking(self.reranker(*embeddings), *labels), "reranked/")
        if self.picks_threshold and (individuals := len(set(labels[1]) - {JUNK})) > 1:
            figures |= same_threshold(plain)._asdict() | {"queries": len(plain.queries), "individuals": individuals}
        return figures

    def _figures(self, result: RankingResult, prefix: str = "") -> dict[str, float]:
        return {f"{prefix}mAP": result.mean_ap} | {f"{prefix}rank{rank}": result.cmc(rank) for rank in self.ranks}
