"""Ranking a gallery for each query."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ._kept_features import KeptFeatures

_BLOCK = 256  # queries at a time: the similarities of all pairs are never held at once


def best_matches(
    queries: Sequence[Path], gallery: Sequence[Path], features: KeptFeatures, count: int
) -> dict[Path, list[tuple[Path, float]]]:
    """Each query's nearest `count` images with their cosine similarities. A query is no match for itself."""
    places = defaultdict(list)
    for place, image in enumerate(gallery):
        places[image.resolve()].append(place)
    embeddings, found = features.of(gallery), {}
    for start in range(0, len(queries), _BLOCK):
        block = queries[start : start + _BLOCK]
        for query, similarities in zip(block, features.of(block) @ embeddings.T, strict=True):
            others = np.delete(np.arange(len(gallery)), places[query.resolve()])
            nearest = others[np.argsort(-similarities[others], kind="stable")[:count]]
            found[query] = [(gallery[place], float(similarities[place])) for place in nearest]
    return found
