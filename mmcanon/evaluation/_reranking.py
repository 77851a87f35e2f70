"""k-reciprocal re-ranking (Zhong, Zheng, Cao and Li, 2017), on sparse matrices with one row for each image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, diags

from mmcanon.errors import InputError

from ._ranking import as_embeddings, squared_distances

_BLOCK = 1024  # rows at a time: the distances between all images are never held at once


@dataclass(frozen=True)
class Reranker:
    """k-reciprocal re-ranking (Zhong et al., 2017), which brings together images that share mutual neighbours.

    Call it on (m, d) queries and an (n, d) gallery, to get (m, n) distances.

    Args:
        k1: Two images are mutual neighbours if each is among the other's nearest `k1`.
        k2: Each image's neighbourhood is averaged over its nearest `k2` images, itself included.
        original_weight: Lambda, the share of the original distance in the result. The rest is Jaccard's.
    """

    k1: int = 20
    k2: int = 6
    original_weight: float = 0.3

    def __post_init__(self) -> None:
        if not all(isinstance(k, int | np.integer) and k >= 1 for k in (self.k1, self.k2)):
            raise InputError(f"k1 and k2 must be positive whole numbers, not {self.k1!r} and {self.k2!r}")
        if not 0 <= self.original_weight <= 1:
            raise InputError(f"original_weight must lie in [0, 1], not {self.original_weight}")

    def __call__(self, queries: ArrayLike, gallery: ArrayLike) -> np.ndarray:
        """The (m, n) re-ranked distances, from 0 to 1."""
        queries, gallery = as_embeddings(queries, gallery)
        images = np.concatenate([queries, gallery])
        nearest, farthest = _neighbours(images, max(self.k1 + 1, self.k2))
        weights = _weigh(_expanded_neighbourhoods(nearest, self.k1), images, farthest)
        weights = _normalised(_as_sets(nearest[:, : self.k2])) @ weights
        holders = weights[len(queries) :].T.tocsr()  # for each image, the gallery's neighbourhoods that hold it
        distances = squared_distances(queries, gallery)
        for query, row in enumerate(distances):
            row *= self.original_weight / farthest[query]
            row += (1 - self.original_weight) * _jaccard_distances(weights[[query]], holders)
        return distances


def _neighbours(images: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each image's nearest `count`, itself first and equals in their order; and its distance to the farthest."""
    count = min(count, len(images))
    nearest, farthest = np.empty((len(images), count), np.int64), np.empty(len(images))
    for start in range(0, len(images), _BLOCK):
        for index, row in enumerate(squared_distances(images[start : start + _BLOCK], images), start):
            farthest[index] = row.max() or 1
            row[index] = -1
            near = np.flatnonzero(row <= np.partition(row, count - 1)[count - 1])
            nearest[index] = near[np.argsort(row[near], kind="stable")[:count]]
    return nearest, farthest


def _as_sets(members: np.ndarray) -> csr_array:
    """Row i has ones in the columns `members[i]`."""
    rows = np.arange(len(members)).repeat(members.shape[1])
    return csr_array((np.ones(members.size), (rows, members.ravel())), shape=(len(members), len(members)))


def _mutual(nearest: np.ndarray, k: int) -> csr_array:
    near = _as_sets(nearest[:, : k + 1])
    return near * near.T


def _expanded_neighbourhoods(nearest: np.ndarray, k: int) -> csr_array:
    """Mutual neighbours, joined by their own at k / 2 wherever over two thirds of those are in the set already."""
    wide, narrow = _mutual(nearest, k), _mutual(nearest, round(k / 2))
    joins = (wide @ narrow.T) * wide
    joins.data = (3 * joins.data > 2 * narrow.sum(axis=1)[joins.indices]).astype(float)
    joins.eliminate_zeros()
    return wide + joins @ narrow


def _weigh(sets: csr_array, images: np.ndarray, farthest: np.ndarray) -> csr_array:
    """Nearer members weigh more, and each set weighs 1."""
    owners, members = sets.nonzero()
    blocks = (slice(start, start + _BLOCK) for start in range(0, len(owners), _BLOCK))
    differences = (images[owners[block]] - images[members[block]] for block in blocks)
    distances = np.concatenate([np.square(rows).sum(axis=1) for rows in differences])
    return _normalised(csr_array((np.exp(-distances / farthest[owners]), (owners, members)), shape=sets.shape))


def _normalised(rows: csr_array) -> csr_array:
    return csr_array(diags(1 / rows.sum(axis=1)) @ rows)


def _jaccard_distances(weights: csr_array, holders: csr_array) -> np.ndarray:
    """From one neighbourhood to each of the gallery's. As each weighs 1, a union weighs 2 less the intersection."""
    theirs = holders[weights.indices]
    smaller = np.minimum(theirs.data, weights.data.repeat(np.diff(theirs.indptr)))
    shared = np.bincount(theirs.indices, smaller, minlength=holders.shape[1])
    return 1 - shared / (2 - shared)
