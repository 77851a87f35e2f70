"""Distances between embeddings, and how well they rank a gallery: mean average precision and cumulative matching."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from mmcanon.errors import InputError
from mmcanon.geometry import as_array

JUNK = -1


@dataclass(frozen=True, eq=False)
class RankingResult:
    """One entry for each query that has a match in the gallery. The others cannot be scored.

    Attributes:
        queries: Their rows in the distances.
        average_precisions: Each one's average precision, from 0 to 1.
        first_ranks: The rank of each one's nearest match, from 1.
        nearest: (queries, 2): the distance to each one's nearest match, and to its nearest image of anyone else.
    """

    queries: np.ndarray
    average_precisions: np.ndarray
    first_ranks: np.ndarray
    nearest: np.ndarray

    @property
    def mean_ap(self) -> float:
        """The mean average precision, in percent."""
        return 100 * float(self.average_precisions.mean())

    def cmc(self, rank: int) -> float:
        """The percentage of queries with a match among their nearest `rank` images."""
        return 100 * float((self.first_ranks <= rank).mean())


class SameThreshold(NamedTuple):
    """The cosine similarity above which two images count as one individual, and how often that is wrong.

    Attributes:
        threshold: From -1 to 1.
        missed: The percentage of queries whose individual is in the gallery, but with no image above the threshold.
        false_matches: The percentage of queries for which someone else in the gallery is above it.
    """

    threshold: float
    missed: float
    false_matches: float


def same_threshold(ranking: RankingResult) -> SameThreshold:
    """The threshold at which both errors are about equally common.

    Each query stands for a known individual, and without its own images in the gallery also for a new one.

    Args:
        ranking: Of the squared distances between unit vectors, for individuals that were not trained on.

    Examples:
        >>> same_threshold(score_ranking([[0.25, 1.0], [1.5, 0.5]], query_ids=[1, 2], gallery_ids=[1, 2]))
        SameThreshold(threshold=0.625, missed=0.0, false_matches=0.0)
    """
    if not np.isfinite(ranking.nearest).all():
        raise InputError("A same-or-different threshold needs a gallery of more than one individual")
    own, others = np.sort(1 - ranking.nearest.T / 2)
    values = np.unique([own, others])
    thresholds = (values[:-1] + values[1:]) / 2 if len(values) > 1 else values
    missed, rejected = (np.searchsorted(side, thresholds, side="right") / len(own) for side in (own, others))
    best = np.lexsort([missed + 1 - rejected, np.maximum(missed, 1 - rejected)])[0]
    return SameThreshold(float(thresholds[best]), 100 * float(missed[best]), 100 * float(1 - rejected[best]))


def squared_distances(queries: ArrayLike, gallery: ArrayLike) -> np.ndarray:
    """Squared Euclidean distances between embeddings. For unit vectors, each is 2 - 2 cos.

    Args:
        queries: (m, d) embeddings.
        gallery: (n, d) embeddings.

    Returns:
        The (m, n) distances.
    """
    first, second = (torch.from_numpy(side.copy()) for side in as_embeddings(queries, gallery))
    return torch.cdist(first, second).square_().numpy()


def as_embeddings(queries: ArrayLike, gallery: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Both as floats of at least single precision."""
    first, second = as_array(queries), as_array(gallery)
    if first.ndim != 2 or first.shape[1:] != second.shape[1:] or not (first.size and second.size):
        raise InputError(f"Embeddings must have shapes (m, d) and (n, d), not {first.shape} and {second.shape}")
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        raise InputError("The embeddings hold NaN or infinity")
    precision = np.result_type(first, second, np.float32)
    return first.astype(precision, copy=False), second.astype(precision, copy=False)


def score_ranking(
    distances: ArrayLike,
    query_ids: ArrayLike,
    gallery_ids: ArrayLike,
    query_cameras: ArrayLike | None = None,
    gallery_cameras: ArrayLike | None = None,
) -> RankingResult:
    """Score (queries, gallery) distances over the whole gallery.

    Gallery images of identity -1 are junk, and count neither way. Given cameras, nor do matches from the query's own
    camera. A wrong image as near as a match counts as nearer, so the gallery's order never matters.

    Args:
        distances: (m, n), from each query to each gallery image.
        query_ids: The m identities of the queries.
        gallery_ids: The n identities of the gallery.
        query_cameras: The m cameras of the queries, for the rule of Market-1501 (Zheng et al., 2015).
        gallery_cameras: The n cameras of the gallery.

    Returns:
        Each query's average precision and first match, from which mAP and CMC follow.

    Examples:
        >>> result = score_ranking([[0.1, 0.2, 0.3, 0.4]], query_ids=[7], gallery_ids=[-1, 3, 7, 7])
        >>> round(result.mean_ap, 1), result.cmc(1), result.cmc(2)
        (58.3, 0.0, 100.0)
    """
    table = np.asarray(distances)
    if table.ndim != 2:
        raise InputError(f"distances must have shape (queries, gallery), not {table.shape}")
    if (query_cameras is None) != (gallery_cameras is None):
        raise InputError("Give the cameras of both the queries and the gallery, or of neither")
    query_ids, gallery_ids = _one_for_each(table, query_ids, gallery_ids, "ids")
    cameras = None if query_cameras is None else _one_for_each(table, query_cameras, gallery_cameras, "cameras")
    is_sound = gallery_ids != JUNK
    scored = []
    for query, row in enumerate(table):
        if np.isnan(row).any():
            raise InputError(f"The distances of query {query} hold NaN")
        is_same = gallery_ids == query_ids[query]
        is_match = is_same & is_sound
        if cameras is not None:
            is_match &= cameras[1] != cameras[0][query]
        if is_match.any():
            scored.append((query, *_score_query(row[is_match], row[is_sound & ~is_same])))
    if not scored:
        raise InputError(f"No query has a match in the gallery{'' if cameras is None else ' from another camera'}")
    return RankingResult(*map(np.array, zip(*scored, strict=True)))


def _score_query(matches: np.ndarray, others: np.ndarray) -> tuple[float, int, list[float]]:
    """One query's part of a `RankingResult`, from the distances to right and to wrong images."""
    matches, others = np.sort(matches), np.sort(others)
    right, wrong = (np.searchsorted(ordered, matches, side="right") for ordered in (matches, others))
    nearest = [float(matches[0]), float(others[0]) if len(others) else np.inf]
    return float(np.mean(right / (right + wrong))), int(wrong[0]) + 1, nearest


def _one_for_each(
    table: np.ndarray, of_queries: ArrayLike | None, of_gallery: ArrayLike | None, name: str
) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.asarray(of_queries), np.asarray(of_gallery)
    if (first.shape, second.shape) != (table.shape[:1], table.shape[1:]):
        raise InputError(f"Distances of shape {table.shape} do not fit {name} of shapes {first.shape}, {second.shape}")
    return first, second
