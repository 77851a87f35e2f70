import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmcanon.errors import InputError
from mmcanon.evaluation import Reranker, _reranking, score_ranking, squared_distances


def by_the_definition(queries, gallery, k1, k2, original_weight):
    """With sets and loops, one image at a time."""
    images = [*queries, *gallery]
    everyone = range(len(images))
    squared = [[float(((first - second) ** 2).sum()) for second in images] for first in images]
    distance = [[value / (max(row) or 1) for value in row] for row in squared]
    order = [sorted(everyone, key=lambda other, p=p: (other != p, squared[p][other])) for p in everyone]

    def reciprocal(p, k):
        return {g for g in order[p][: k + 1] if p in order[g][: k + 1]}

    def encoding(p):
        members = reciprocal(p, k1)
        for q in reciprocal(p, k1):
            theirs = reciprocal(q, round(k1 / 2))
            if len(theirs & reciprocal(p, k1)) > Fraction(2, 3) * len(theirs):
                members |= theirs
        weights = np.array([math.exp(-distance[p][g]) if g in members else 0 for g in everyone])
        return weights / weights.sum()

    own = [encoding(p) for p in everyone]
    expanded = [np.mean([own[g] for g in order[p][:k2]], axis=0) for p in everyone]

    def final(p, g):
        jaccard = 1 - np.minimum(expanded[p], expanded[g]).sum() / np.maximum(expanded[p], expanded[g]).sum()
        return (1 - original_weight) * jaccard + original_weight * distance[p][g]

    return np.array([[final(p, g) for g in everyone[len(queries) :]] for p in everyone[: len(queries)]])


def clusters(count, identities, noise, width=8):
    random = np.random.default_rng(0)
    ids = np.arange(count) % identities
    return random.normal(size=(identities, width))[ids] + noise * random.normal(size=(count, width)), ids


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_the_defaults_follow_the_definition_across_blocks(dtype, tolerance, monkeypatch):
    monkeypatch.setattr(_reranking, "_BLOCK", 50)
    queries, gallery = np.split(clusters(120, 10, noise=0.8)[0], [20])
    found = Reranker()(queries.astype(dtype), gallery.astype(dtype))
    assert found.dtype == dtype
    np.testing.assert_allclose(found, by_the_definition(queries, gallery, 20, 6, 0.3), rtol=0, atol=tolerance)


@given(
    seed=st.integers(0, 10**6),
    sizes=st.tuples(st.integers(1, 5), st.integers(1, 25)),
    levels=st.sampled_from([1, 3, 1000]),
    settings=st.tuples(st.integers(1, 12), st.integers(1, 8), st.floats(0, 1)),
)
def test_any_settings_follow_the_definition_with_duplicates_and_tiny_galleries(seed, sizes, levels, settings):
    random = np.random.default_rng(seed)
    queries, gallery = (random.integers(levels, size=(size, 3)) for size in sizes)
    expected = by_the_definition(queries, gallery, *settings)
    np.testing.assert_allclose(Reranker(*settings)(queries, gallery), expected, rtol=0, atol=1e-12)


def test_it_helps_where_identities_form_noisy_clusters():
    images, ids = clusters(400, 20, noise=1.6, width=64)
    embeddings, labels = np.split(images, [40]), np.split(ids, [40])
    plain, reranked = (score_ranking(way(*embeddings), *labels).mean_ap for way in (squared_distances, Reranker()))
    assert reranked > plain + 5


def test_mistakes_are_named():
    for settings in ({"k1": 0}, {"k2": 1.5}, {"original_weight": 2}):
        with pytest.raises(InputError, match=next(iter(settings))):
            Reranker(**settings)
    with pytest.raises(InputError, match="must have shapes"):
        Reranker()(np.ones((2, 3)), np.ones((2, 4)))
    with pytest.raises(InputError, match="NaN"):
        Reranker()([[np.nan]], [[1.0]])
