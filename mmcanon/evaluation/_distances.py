"""Distances between embeddings."""

import numpy as np
from numpy.typing import ArrayLike

from mmcanon.errors import InputError
from mmcanon.geometry import as_array


def squared_distances(queries: ArrayLike, gallery: ArrayLike) -> np.ndarray:
    """Squared Euclidean distances between embeddings. For unit vectors, each is 2 - 2 cos.

    Args:
        queries: (m, d) embeddings.
        gallery: (n, d) embeddings.

    Returns:
        The (m, n) distances.
    """
    queries, gallery = as_embeddings(queries, gallery)
    distances = queries @ gallery.T
    distances *= -2
    distances += squared_lengths(queries)[:, None]
    distances += squared_lengths(gallery)
    return np.maximum(distances, 0, out=distances)


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def as_embeddings(queries: ArrayLike, gallery: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Both as floats of at least single precision."""
    first, second = as_array(queries), as_array(gallery)
    if first.ndim != 2 or first.shape[1:] != second.shape[1:] or not (first.size and second.size):
        raise InputError(f"Embeddings must have shapes (m, d) and (n, d), not {first.shape} and {second.shape}")
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        raise InputError("The embeddings hold NaN or infinity")
    precision = np.result_type(first, second, np.float32)
    return first.astype(precision, copy=False), second.astype(precision, copy=False)
