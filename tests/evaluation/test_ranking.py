import doctest

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score

from mmcanon.errors import InputError
from mmcanon.evaluation import _ranking, same_threshold, score_ranking, squared_distances

# Nearest first: the query's own camera, junk, a distractor, a match, a stranger on the query's camera, a match.
IDS, CAMERAS, DISTANCES = [7, -1, 0, 7, 3, 7], [1, 2, 2, 2, 1, 3], [[1, 2, 3, 4, 5, 6]]


def test_market_protocol_by_hand():
    result = score_ranking(DISTANCES, [7], IDS, [1], CAMERAS)
    assert result.mean_ap == pytest.approx(100 * (1 / 2 + 2 / 4) / 2)
    assert (result.cmc(1), result.cmc(2), result.cmc(100)) == (0, 100, 100)


def test_without_cameras_every_match_counts():
    result = score_ranking(DISTANCES, [7], IDS)
    assert result.mean_ap == pytest.approx(100 * (1 / 1 + 2 / 3 + 3 / 5) / 3)
    assert result.cmc(1) == 100


def test_queries_without_a_match_are_left_out():
    """Identity 3 is seen by its own camera only, 9 not at all, and junk matches nothing."""
    result = score_ranking(DISTANCES * 5, [3, 7, 9, -1, 3], IDS, [1, 1, 1, 1, 2], CAMERAS)
    assert result.queries.tolist() == [1, 4]
    assert result.average_precisions.tolist() == [1 / 2, 1 / 4]
    assert (result.mean_ap, result.cmc(2), result.cmc(4)) == (37.5, 50, 100)


def test_a_collapsed_model_gains_nothing_from_the_order_of_the_gallery():
    result = score_ranking(np.zeros((1, 4)), ["ann"], ["ann", "b", "c", "d"])
    assert (result.mean_ap, result.cmc(3), result.cmc(4)) == (25, 0, 100)


@given(seed=st.integers(0, 10**6), levels=st.sampled_from([3, 10**9]))
def test_average_precision_is_scikit_learns_with_and_without_ties(seed, levels):
    random = np.random.default_rng(seed)
    distances = random.integers(levels, size=(3, 80))
    ids, cameras = random.integers(-1, 4, 80), random.integers(3, size=80)
    result = score_ranking(distances, [1, 2, 3], ids, [0, 1, 2], cameras)
    assert len(result.queries)
    for query, found in zip(result.queries, result.average_precisions, strict=True):
        counts = (ids != -1) & ~((ids == query + 1) & (cameras == query))
        assert found == pytest.approx(average_precision_score(ids[counts] == query + 1, -distances[query, counts]))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
def test_distances_are_scipys(dtype):
    queries, gallery = np.split(np.random.default_rng(0).integers(256, size=(9, 16)), [4])
    found = squared_distances(queries.astype(dtype), gallery.astype(dtype))
    np.testing.assert_allclose(found, cdist(queries, gallery, "sqeuclidean"), rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1], [1, 2]), "must have shape"),
        (([[1, 2]], [1], [1]), "do not fit ids"),
        (([[1, 2]], [1], [1, 2], [1]), "both the queries and the gallery"),
        (([[1, np.nan]], [1], [1, 2]), "NaN"),
        (([[1, 2]], [1], [1, 2], [5], [5, 5]), "No query has a match in the gallery from another camera"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        score_ranking(*arguments)


def test_the_example_runs():
    assert doctest.testmod(_ranking)[:2] == (0, 3)


@pytest.mark.parametrize("seed", range(5))
def test_the_same_threshold_has_the_error_rates_of_a_search_and_none_has_a_lower_worse_one(seed):
    random = np.random.default_rng(seed)
    ids = np.arange(20).repeat(4)
    vectors = random.normal(size=(20, 8))[ids] + random.normal(size=(80, 8)) / 2
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    asked = np.arange(80) % 4 == 0
    similarities, is_own = vectors[asked] @ vectors[~asked].T, ids[asked, None] == ids[~asked]

    def errors(threshold):
        above = similarities > threshold
        return 100 * (~(above & is_own).any(axis=1)).mean(), 100 * (above & ~is_own).any(axis=1).mean()

    found = same_threshold(score_ranking(squared_distances(vectors[asked], vectors[~asked]), ids[asked], ids[~asked]))
    assert found[1:] == pytest.approx(errors(found.threshold))
    assert max(found[1:]) == pytest.approx(min(max(errors(value)) for value in similarities.flat))


def test_one_individual_gives_no_threshold():
    with pytest.raises(InputError, match="more than one individual"):
        same_threshold(score_ranking([[0.5]], [1], [1]))
