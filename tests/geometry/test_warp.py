"""Chains of steps, and their one resampling."""

import numpy as np
import pytest

from mmcanon.geometry import Mobius, Pose, Warp

SIZE = (90, 120)
BEND = Mobius.view("left", 0.3).as_warp(SIZE)
TURN = Pose.from_degrees(25, 1.1).as_warp(SIZE)
CHAINS = {
    "affine": [TURN, Warp.flip(SIZE), Warp.crop(SIZE, 5, 10, (70, 80)), Warp.resize((70, 80), (50, 90))],
    "bend, then turn": [BEND, TURN],
    "turn, then bend": [TURN, Warp.flip(SIZE), BEND],
    "two bends": [BEND, Warp.flip(SIZE), Mobius.view("top", 0.2).as_warp(SIZE)],
}


def chained(steps):
    return steps[0] if len(steps) == 1 else chained(steps[1:]) @ steps[0]


@pytest.mark.parametrize("steps", CHAINS.values(), ids=CHAINS)
def test_a_chain_moves_points_as_its_steps_do_and_its_inverse_brings_them_back(steps):
    points = stepwise = np.random.default_rng(0).random((20, 2)) * 80
    for step in steps:
        stepwise = step.warp_points(stepwise)
    np.testing.assert_allclose(chained(steps).warp_points(points), stepwise, atol=1e-8)
    np.testing.assert_allclose(chained(steps).inverse().warp_points(stepwise), points, atol=1e-8)


@pytest.mark.parametrize("steps", CHAINS.values(), ids=CHAINS)
@pytest.mark.parametrize("shrink", [1, 3, 9])
def test_a_picture_of_coordinates_shows_where_each_pixel_was_read(steps, shrink):
    size = (SIZE[0] * shrink, SIZE[1] * shrink)
    warp = chained(steps) @ Warp.resize(size, SIZE)
    coordinates = np.dstack(np.indices(size, np.float32)[::-1])
    expected = warp.source_coords()
    inside = ((expected > 4 * shrink) & (expected < np.array(size[::-1]) - 4 * shrink)).all(axis=2)
    np.testing.assert_allclose(warp.warp_image(coordinates)[inside], expected[inside], atol=0.05 * shrink)


def test_whole_pixel_crops_and_flips_are_exact():
    image = np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)
    warp = Warp.flip((30, 40)) @ Warp.crop(SIZE, 5, 10, (30, 40))
    np.testing.assert_array_equal(warp.warp_image(image), image[5:35, 10:50][:, ::-1])


@pytest.mark.parametrize("view", Mobius.VIEWS)
@pytest.mark.parametrize("padding", ["edge", "reflect"])
def test_shrinking_removes_stripes_too_fine_to_show_and_keeps_coarse_ones(view, padding):
    size = (600, 800)
    warp = Warp.resize(size, (112, 112)) @ Mobius.view(view, 0.3).as_warp(size)
    inside = warp.warp_mask(np.pad(np.ones((560, 760), bool), 20))

    def contrast(period, **options):
        stripes = np.sin(np.indices(size).sum(axis=0) * 2 * np.pi / period).astype(np.float32)
        return warp.warp_image(stripes, padding, **options)[inside].std() / stripes.std()

    assert contrast(5) < 0.05 < 0.5 < contrast(5, antialias=False)
    assert contrast(100) > 0.88


@pytest.mark.parametrize("output_size", [(1, 1), (1, 7), (7, 1), (40, 40)])
@pytest.mark.parametrize("channels", [(), (1,), (5,)])
def test_shrinking_keeps_channels_at_any_size(output_size, channels):
    warp = Warp.resize((450, 600), output_size) @ Mobius(c=0.2j).as_warp((450, 600))
    warped = warp.warp_image(np.full((450, 600, *channels), 9, np.uint16), "edge")
    np.testing.assert_array_equal(warped, np.full((*output_size, *channels), 9, np.uint16), strict=True)


def test_a_crop_wholly_outside_is_all_fill():
    warped = (Warp.crop(SIZE, 500, -300, (8, 8)) @ TURN).warp_image(np.ones(SIZE, np.uint8), fill=5)
    assert (warped == 5).all()


def test_frames_must_meet():
    with pytest.raises(ValueError, match="cannot follow"):
        Warp.flip((5, 5)) @ BEND
    with pytest.raises(ValueError, match="takes an image of size"):
        BEND.warp_image(np.zeros((5, 5)))
