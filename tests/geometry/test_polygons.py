"""A moved polygon covers exactly the pixels that show its inside."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path

from mmcanon.geometry import Homography, Mobius

SIZE = (90, 120)
views = st.builds(Mobius.view, st.sampled_from(Mobius.VIEWS + Mobius.DIAGONAL_VIEWS), st.floats(0.05, 0.5))
tilts = st.builds(Homography.tilt, st.floats(0, 50), st.floats(0, 360), st.floats(3, 5))


def covered(rings, points):
    """By the even-odd rule, as COCO's tools draw."""
    return np.any([Path(ring).contains_points(points) for ring in rings] or [np.zeros(len(points))], axis=0)


@given(views | tilts, st.sampled_from(["constant", "reflect"]), st.integers(0, 1000))
def test_a_concave_polygon_that_overhangs_the_frame(view, padding, seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(8, 60, 9) * np.exp(2j * np.pi * np.arange(9) / 9) + complex(*random.uniform(15, 80, 2))
    ring = np.c_[corners.real, corners.imag]
    source, last = view.source_coords(SIZE).reshape(-1, 2), np.array([119, 89])
    if padding == "reflect":
        source = last - np.abs(source % (2 * last) - last)
    expected = covered([ring], source) & (np.abs(source - last / 2) < last / 2 + 0.5).all(axis=1)
    labels = view.warp_labels(SIZE, polygons=[[ring]], padding_mode=padding)
    rings = [ring for parts in labels.polygons for ring in parts]
    assert (
        covered(rings, np.dstack(np.indices(SIZE)[::-1]).reshape(-1, 2)) != expected
    ).sum() <= 0.01 * expected.sum() + 3


def test_a_polygon_around_the_pole_becomes_a_hole():
    view = Mobius(c=1.5, d=4)  # the input's point (99, 44.5) goes to infinity
    ring = np.array([[55, 5], [118, 5], [118, 85], [55, 85]])
    ((moved,),) = view.warp_labels(SIZE, polygons=[[ring]]).polygons
    area = abs(np.sum(moved[:, 0] * np.roll(moved[:, 1], 1) - moved[:, 1] * np.roll(moved[:, 0], 1))) / 2
    assert area == pytest.approx(covered([ring], view.source_coords(SIZE).reshape(-1, 2)).sum(), rel=0.01)


def test_an_instance_without_an_outline_is_judged_by_its_box():
    boxes = [[74, 26, 79, 34], [20, 20, 40, 40]]
    labels = Mobius.view("right", 0.3).warp_labels((60, 80), boxes=boxes, polygons=[[np.zeros((3, 2))]] * 2)
    assert (labels.index.tolist(), labels.polygons) == ([1], [[]])
