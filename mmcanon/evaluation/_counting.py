"""How well predicted points count and locate the true ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

from mmcanon.errors import InputError
from mmcanon.geometry import as_array, as_rows

THRESHOLDS = np.arange(5, 96) / 100


def counting_metrics(
    predicted: Sequence[ArrayLike], true: Sequence[ArrayLike], radii: Sequence[float] = (4, 8)
) -> dict[str, float]:
    """How well predicted points count and locate the true ones.

    A hit is a pair of points at most R pixels apart, with no point in two pairs and as many pairs as possible. Hits
    are pooled over the images; a share of no points is 0.

    Args:
        predicted: One (n, 2) array of x and y for each image.
        true: The labelled points of the same images, in the same form.
        radii: The distances R, in pixels.

    Returns:
        `mae` and `rmse` of the counts, and `precision@R`, `recall@R` and `f1@R` in percent for each radius.

    Examples:
        >>> counting_metrics([[[0, 0], [9, 9]]], [[[0, 3]]], radii=[4])["precision@4"]
        50.0
    """
    _require_pairs(predicted, true)
    pairs = [(as_rows(a, "points", 2), as_rows(b, "points", 2)) for a, b in zip(predicted, true, strict=True)]
    counts = np.array([[len(found), len(heads)] for found, heads in pairs])
    errors, (all_found, all_heads) = counts[:, 0] - counts[:, 1], counts.sum(axis=0).tolist()
    metrics = {"mae": float(np.abs(errors).mean()), "rmse": float(np.sqrt(np.square(errors).mean()))}
    for radius in radii:
        hits = sum(_hits(found, heads, radius) for found, heads in pairs)
        metrics[f"precision@{radius:g}"] = 100 * hits / max(all_found, 1)
        metrics[f"recall@{radius:g}"] = 100 * hits / max(all_heads, 1)
        metrics[f"f1@{radius:g}"] = 200 * hits / max(all_found + all_heads, 1)
    return metrics


def best_threshold(scores: Sequence[ArrayLike], counts: Sequence[int]) -> float:
    """Choose the score above which a proposed point is counted.

    Args:
        scores: For each image, the scores of its proposed points.
        counts: The true count of each image.

    Returns:
        The threshold, from 0.05 to 0.95, at which the counts are too high as much as too low. Their square roots are
        compared, so that a few crowded images do not decide. Ties go towards 0.5.
    """
    _require_pairs(scores, counts)
    ordered = [np.sort(as_array(image), axis=None) for image in scores]
    found = np.array([len(image) - np.searchsorted(image, THRESHOLDS, side="right") for image in ordered])
    # On a few images, the least absolute error is a flat minimum, whose place is mostly luck.
    errors = np.abs((_root(found) - _root(np.array([as_array(count) for count in counts]))[:, None]).sum(axis=0))
    return float(THRESHOLDS[np.lexsort([np.abs(THRESHOLDS - 0.5), errors])[0]])


def _root(counts: np.ndarray) -> np.ndarray:
    """The square root, and below 10 its tangent there, or a stray point in an empty frame would outweigh a crowd."""
    touching = np.maximum(counts, 10)
    return (counts + touching) / (2 * np.sqrt(touching))


def _require_pairs(predicted: Sequence[object], true: Sequence[object]) -> None:
    if len(predicted) != len(true) or len(true) == 0:
        raise InputError(f"Expected predictions and labels of the same images, found {len(predicted)} and {len(true)}")


def _hits(found: np.ndarray, heads: np.ndarray, radius: float) -> int:
    near = KDTree(found).sparse_distance_matrix(KDTree(heads), radius, output_type="ndarray")
    if len(near) == 0:
        return 0
    graph = csr_matrix((np.ones(len(near)), (near["i"], near["j"])), shape=(len(found), len(heads)))
    return int((maximum_bipartite_matching(graph) >= 0).sum())
