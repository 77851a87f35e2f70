import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmcanon.errors import InputError
from mmcanon.geometry import Homography, Mobius, TiltDistribution, Warp

SIZE = (90, 120)
POINTS = np.random.default_rng(0).random((20, 2)) * (119, 89)
tilts = st.builds(Homography.tilt, st.floats(-50, 50), st.floats(0, 360), st.floats(3, 6))


@given(st.floats(-70, 70), st.floats(0, 360), st.floats(1.5, 6))
def test_a_tilt_is_what_a_pinhole_camera_sees_of_a_turned_plane(degrees, axis, focal_length):
    lens, centre = focal_length * 60, np.array([59.5, 44.5])
    turn = -math.radians(degrees) * np.array([math.cos(math.radians(axis)), -math.sin(math.radians(axis)), 0])
    camera = np.array([[lens, 0, centre[0]], [0, lens, centre[1]], [0, 0, 1]])
    seen, _ = cv2.projectPoints(np.c_[POINTS - centre, np.zeros(20)], turn, np.array([0, 0, lens]), camera, None)
    moved = Homography.tilt(degrees, axis, focal_length).warp_points(POINTS, SIZE)
    np.testing.assert_allclose(moved, seen[:, 0], atol=1e-6)


@pytest.mark.parametrize(("axis", "side"), [(0, (0, -1)), (90, (-1, 0)), (180, (0, 1)), (270, (1, 0))])
def test_the_axis_says_which_side_moves_away(axis, side):
    far, near = Homography.tilt(60, axis).as_warp((101, 101)).jacobians(50 + 40 * np.outer([1, -1], side))
    assert np.linalg.det(far) < 0.5 < np.linalg.det(near)


@given(tilts, tilts)
def test_they_compose_and_invert(first, second):
    once = first.warp_points(POINTS, SIZE)
    twice = second.warp_points(once, SIZE)
    np.testing.assert_allclose((second @ first).warp_points(POINTS, SIZE), twice, atol=1e-6)
    np.testing.assert_allclose((second.as_warp(SIZE) @ first.as_warp(SIZE)).warp_points(POINTS), twice, atol=1e-6)
    np.testing.assert_allclose(first.inverse().warp_points(once, SIZE), POINTS, atol=1e-6)
    np.testing.assert_allclose(Homography(-3 * first.matrix).warp_points(POINTS, SIZE), once, atol=1e-6)
    np.testing.assert_allclose(cv2.perspectiveTransform(POINTS[None], first.as_warp(SIZE).matrix)[0], once, atol=1e-6)


@pytest.mark.parametrize("padding", ["constant", "edge"])
@pytest.mark.parametrize("then", [Mobius(), Mobius.view("left", 0.2)])
@pytest.mark.parametrize("tilt", [Homography.tilt(40, 20), Homography.tilt(75, 130, 0.6)], ids=["mild", "horizon"])
def test_each_pixel_shows_its_source(tilt, then, padding):
    warp = then.as_warp(SIZE) @ tilt.as_warp(SIZE)
    ramps = np.dstack(np.indices(SIZE)[::-1]).astype(np.float32)
    warped, source = warp.warp_image(ramps, padding, fill=-1, antialias=False), warp.source_coords()
    inside = ((source >= 0) & (source <= (119, 89))).all(axis=2)
    np.testing.assert_allclose(warped[inside], source[inside], atol=0.05)
    if padding == "constant":  # beyond the horizon, a bare matrix would show the part behind the camera
        assert (warped[~((source > -1.1) & (source < (120.1, 90.1))).all(axis=2)] == -1).all()


def test_the_filter_removes_false_patterns_and_keeps_the_picture_near_a_horizon():
    warp = Homography.tilt(70, 45, 1).as_warp((240, 320))
    rows, columns = np.indices((240, 320), np.float32)
    inside = cv2.erode(warp.warp_mask(np.ones((240, 320), np.uint8)), np.ones((7, 7))) > 0
    far = inside & (rows + columns < 280)
    stripes = np.sin(2 * (rows + columns))
    assert warp.warp_image(stripes)[far].std() < 0.2 * warp.warp_image(stripes, antialias=False)[far].std()
    smooth = np.sin(rows / 25) * np.sin(columns / 25)
    assert np.abs(warp.warp_image(smooth) - warp.warp_image(smooth, antialias=False))[inside].max() < 0.1


def test_what_lies_behind_the_camera_is_not_seen():
    tilt = Homography.tilt(80, 0, 0.5)
    assert np.isnan(tilt.warp_points([[60, 88]], SIZE)).all()
    outline = [[50, 30], [70, 30], [70, 89], [50, 89]]
    labels = tilt.warp_labels(SIZE, polygons=[[outline]], keypoints=[[[60, 88, 2], [60, 40, 2]]])
    assert labels.keypoints[0, 0].tolist() == [-1, -1, 0]
    assert labels.polygons[0][0][:, 1].max() == pytest.approx(89.5)


def test_a_mirroring_matrix_swaps_hands():
    assert Homography(np.diag([-1, 1, 1])).as_warp(SIZE).mirrors
    assert not (Warp.flip(SIZE) @ Homography(np.diag([-1, 1, 1])).as_warp(SIZE)).mirrors


def test_draws_for_mirror_padding_keep_the_horizon_out_of_view():
    uniform, image = np.random.default_rng(0).random, np.ones((32, 32), np.uint8)
    steep = TiltDistribution(1, degrees=70, focal_length=1)
    assert all(steep.draw(uniform, hide_horizon=True).warp_image(image, "reflect").all() for _ in range(20))
    with pytest.raises(InputError, match="horizon"):
        steep.draw(uniform).warp_image(image, "reflect")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Homography.tilt(90), "less than 90"),
        (lambda: Homography.tilt(30, focal_length=0), "focal length"),
        (lambda: Homography.tilt(30, math.nan), "axis"),
        (lambda: Homography(np.eye(2)), "3 x 3"),
        (lambda: Homography(np.ones((3, 3))), "singular"),
        (lambda: TiltDistribution(degrees=(0, 95)), "less than 90"),
        (lambda: TiltDistribution(degrees=(50, 10)), "reversed"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(InputError, match=message):
        build()


@pytest.mark.parametrize("size", [(300, 333), (1100, 150), (70, 1500)])
@pytest.mark.parametrize("view", [Homography.tilt(35, 20), Homography.tilt(70, 200, 1.3), Mobius.view("top", 0.3)])
def test_a_large_picture_shows_no_seams_between_its_strips(view, size):
    picture = np.dstack([*np.indices(size)[::-1], np.ones(size)]).astype(np.float32)
    source = view.source_coords(size)
    inside = ((source >= 0) & (source <= np.subtract(size, 1)[::-1])).all(axis=2)
    np.testing.assert_allclose(view.warp_image(picture)[inside, :2], source[inside], atol=0.05)
