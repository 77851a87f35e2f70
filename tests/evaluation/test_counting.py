import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mmcanon.errors import InputError
from mmcanon.evaluation import best_threshold, counting_metrics

points = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=1, max_size=12)


def test_a_case_worked_by_hand():
    predicted = [[[0, 0], [1, 0], [50, 56]], [], [[7, 7]]]
    true = [[[0, 0], [50, 50]], [[1, 1], [2, 2], [3, 3]], []]
    assert counting_metrics(predicted, true) == pytest.approx(
        {
            "mae": 5 / 3,
            "rmse": (11 / 3) ** 0.5,
            **{"precision@4": 25, "recall@4": 20, "f1@4": 200 / 9},
            **{"precision@8": 50, "recall@8": 40, "f1@8": 400 / 9},
        }
    )


def test_nearest_first_would_lose_a_hit():
    assert counting_metrics([[[3, 0], [7, 0]]], [[[0, 0], [4, 0]]], [3])["f1@3"] == 100


@given(points, points)
def test_hits_are_the_largest_matching(predicted, true):
    near = cdist(predicted, true) <= 4
    hits = near[linear_sum_assignment(near, maximize=True)].sum()
    assert counting_metrics([predicted], [true])["recall@4"] == pytest.approx(100 * hits / len(true))


def test_nobody_anywhere_gives_no_nan():
    assert set(counting_metrics([[]], [np.empty((0, 2))]).values()) == {0}


def test_the_best_threshold_counts_right_and_is_nearest_a_half():
    assert best_threshold([[0.9, 0.305, 0.2], [0.1], []], [2, 0, 0]) == 0.3
    assert best_threshold([[0.9, 0.705]], [1]) == 0.71
    assert best_threshold([[]], [3]) == 0.5


def test_the_best_threshold_balances_the_images_and_does_not_follow_the_most_crowded():
    """Three images are right at 0.4 and one, with four times as many heads, at 0.8."""
    few, many = np.linspace(0, 1, 100), np.linspace(0, 1, 1200)
    assert best_threshold([few, few, few, many], [60, 60, 60, 240]) == pytest.approx(0.64, abs=0.01)


def test_stray_points_in_empty_frames_hardly_move_the_best_threshold():
    scores = [np.linspace(0, 1, 200)] * 10 + [[0.9]] * 10
    assert best_threshold(scores, [100] * 10 + [0] * 10) == pytest.approx(0.5, abs=0.021)


def test_lists_of_other_lengths_are_refused():
    with pytest.raises(InputError, match="found 1 and 2"):
        counting_metrics([[]], [[], []])
