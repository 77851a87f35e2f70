import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmcanon.geometry import Pose, frechet_spread


def test_the_mean_wraps_around():
    mean, variance = frechet_spread(Pose.from_degrees([170.0, -160.0]))
    assert mean == pytest.approx(-175, abs=1e-3)
    assert variance == pytest.approx(225, abs=1e-2)


def test_uniform_angles_have_the_variance_of_a_uniform_distribution():
    assert frechet_spread(Pose.from_degrees(np.arange(3600) / 10)).variance == pytest.approx(360**2 / 12, rel=1e-4)


@given(st.lists(st.floats(-180, 180), min_size=1, max_size=12))
def test_it_is_the_minimum_of_equation_7(degrees):
    def mean_squared_arc(centres):
        return (((np.subtract.outer(centres, degrees) + 180) % 360 - 180) ** 2).mean(axis=-1)

    mean, variance = frechet_spread(Pose.from_degrees(degrees))
    assert variance == pytest.approx(mean_squared_arc(np.arange(-180, 180, 0.05)).min(), abs=0.05)
    assert variance == pytest.approx(mean_squared_arc(mean), abs=0.05)
