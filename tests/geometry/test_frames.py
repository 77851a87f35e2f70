import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmcanon.geometry import Pose, framed, moves_whole_pixels

SIZES = st.tuples(st.integers(8, 300), st.integers(8, 300))


def corners(size, rim=0.0):
    return np.array([[x, y] for x in (-rim, size[1] - 1 + rim) for y in (-rim, size[0] - 1 + rim)])


def lie_within(points, size, rim):
    return (points >= -rim).all() and (points <= np.array(size[::-1]) - 1 + rim).all()


@given(st.floats(-180, 180), SIZES, st.booleans())
def test_the_whole_frame_holds_the_picture_with_under_a_pixel_to_spare(degrees, size, mirror):
    warp = framed(Pose.from_degrees(degrees, mirror=mirror), size, "whole")
    moved = warp.warp_points(corners(size, 0.5))
    assert lie_within(moved, warp.output_size, 0.51)
    assert (np.ptp(moved, axis=0) > np.array(warp.output_size[::-1]) - 1.01).all()


@given(st.floats(-180, 180), SIZES, st.sampled_from([1, 0.7, 1.4]), st.sampled_from([0, 0.1]))
def test_the_inside_frame_shows_nothing_but_picture(degrees, size, scale, shift):
    warp = framed(Pose.from_degrees(degrees, scale, (shift, -shift)), size, "inside")
    assert lie_within(warp.inverse().warp_points(corners(warp.output_size)), size, 0.01)


@pytest.mark.parametrize("degrees", [3, 20, 45, 80, 130])
@pytest.mark.parametrize("size", [(400, 400), (300, 500), (900, 200)])
def test_no_larger_rectangle_fits_inside(degrees, size):
    cos, sin, widths = abs(np.cos(np.radians(degrees))), abs(np.sin(np.radians(degrees))), np.arange(1000)
    heights = np.minimum((size[0] - widths * sin) / cos, (size[1] - widths * cos) / sin)
    area = np.prod(framed(Pose.from_degrees(degrees), size, "inside").output_size)
    assert area == pytest.approx((widths * heights).max(), rel=0.02)


@pytest.mark.parametrize("frame", ["whole", "inside"])
def test_only_quarter_turns_move_whole_pixels_and_a_subject_keeps_the_frame(frame):
    for degrees in (0, 90, 180, -180, 270):
        assert moves_whole_pixels(framed(Pose.from_degrees(degrees, mirror=True), (5, 8), frame))
    assert not moves_whole_pixels(framed(Pose.from_degrees(90.1), (5, 8), frame))
    assert not moves_whole_pixels(framed(Pose(shift=(0.2, 0)), (5, 8), frame))
    assert framed(Pose.from_degrees(80, 3), (50, 80), frame).output_size == (80, 50)
