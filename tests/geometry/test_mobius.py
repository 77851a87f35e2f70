"""The map itself: known values, group laws and pixels."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from mmcanon.errors import InputError
from mmcanon.geometry import Mobius

PADDINGS = {"constant": "grid-constant", "edge": "nearest", "reflect": "mirror"}
small = st.complex_numbers(max_magnitude=0.15)
maps = st.builds(lambda a, b, c, d: Mobius(a=1 + a, b=b, c=c, d=1 + d), small, small, small, small)
sizes = st.tuples(st.integers(2, 90), st.integers(2, 90))


def noise(shape, dtype=np.uint8):
    return (np.random.default_rng(0).random(shape) * 255).astype(dtype)


def test_matches_the_coordinates_measured_from_the_authors_transform():
    rows = np.loadtxt(Path(__file__).with_name("mobius_reference_points.csv"), delimiter=",", skiprows=1)
    assert len(rows) == 572
    for case in np.unique(rows[:, :5], axis=0):
        size, mobius = (int(case[0]), int(case[1])), Mobius(c=complex(*case[2:4]), d=case[4])
        points = rows[(rows[:, :5] == case).all(axis=1), 5:]
        x, y = points[:, :2].astype(int).T
        np.testing.assert_allclose(mobius.source_coords(size)[y, x], points[:, 2:], atol=1e-3, rtol=0)
        np.testing.assert_allclose(mobius.warp_points(points[:, 2:], size), points[:, :2], atol=1e-3, rtol=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.float64, np.int64])
@pytest.mark.parametrize("identity", [Mobius(), Mobius(a=3j, d=3j), Mobius(c=0.3).inverse() @ Mobius(c=0.3)])
def test_the_identity_returns_a_copy_of_the_input(identity, dtype):
    image = noise((23, 38, 3), dtype)
    warped = identity.warp_image(image)
    np.testing.assert_array_equal(warped, image, strict=True)
    assert not np.shares_memory(warped, image)


@given(maps, maps, sizes)
def test_composition_and_inverse_laws(second, first, size):
    points = np.random.default_rng(0).random((5, 2)) * size[::-1]
    moved = first.warp_points(points, size)
    np.testing.assert_allclose(first.inverse().warp_points(moved, size), points, atol=1e-6)
    np.testing.assert_allclose((second @ first).warp_points(points, size), second.warp_points(moved, size), atol=1e-6)


@pytest.mark.parametrize(
    ("view", "x", "y"),
    [("left", -1, 0), ("right", 1, 0), ("top", 0, -1), ("bottom", 0, 1), ("left-top", -1, -1), ("right-bottom", 1, 1)],
)
def test_a_view_enlarges_the_side_that_it_names(view, x, y):
    def magnification(side):
        point = 50 + 20 * side * np.array([x, y])
        ends = Mobius.view(view, 0.3).warp_points([point, point + 1], (101, 101))
        return np.linalg.norm(ends[1] - ends[0]) / np.sqrt(2)

    assert magnification(1) > 1.1 > 0.9 > magnification(-1)


@given(maps, sizes, st.sampled_from(list(PADDINGS)))
def test_pixels_are_read_bilinearly_at_the_source_coordinates(mobius, size, padding):
    image = noise(size, np.float32)
    x, y = np.moveaxis(mobius.source_coords(size), 2, 0)
    expected = ndimage.map_coordinates(image, [y, x], order=1, mode=PADDINGS[padding], cval=9)
    np.testing.assert_allclose(mobius.warp_image(image, padding, fill=9), expected, atol=8)  # OpenCV 4: 1/32 px steps


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int32, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 6, 600])
def test_every_channel_is_warped_alike_with_its_own_fill(channels, dtype):
    image, mobius, fill = noise((12, 17, channels), dtype), Mobius.view("top", 0.3), np.arange(channels) % 200
    warped = mobius.warp_image(image, fill=fill)
    assert (warped.shape, warped.dtype) == (image.shape, image.dtype)
    np.testing.assert_array_equal(warped[-1, 0], fill)
    for channel in (0, channels - 1):
        np.testing.assert_allclose(
            warped[..., channel], mobius.warp_image(image[..., channel], fill=fill[channel]), atol=1
        )


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1), (2, 40_000)])
@pytest.mark.parametrize("padding", ["edge", "reflect"])
def test_extreme_sizes(size, padding):
    image, mobius = np.full((*size, 3), 7, np.uint8), Mobius.view("left", 0.3)
    np.testing.assert_array_equal(mobius.warp_image(image, padding), image)
    np.testing.assert_array_equal(mobius.warp_mask(image, padding), image)
    assert 0 in mobius.warp_labels(size, points=[(np.array(size[::-1]) - 1) / 2], padding_mode=padding).index


@pytest.mark.parametrize("values", [[False, True], [3, 200], [-5, 2**60 + 1], [0.5, 1e-30]])
def test_masks_keep_their_exact_values(values):
    mask = np.random.default_rng(0).choice(values, (20, 30))
    mobius = Mobius.view("left", 0.27)
    warped = mobius.warp_mask(mask, fill=values[1])
    x, y = np.moveaxis(np.rint(mobius.source_coords(mask.shape)).astype(int), 2, 0)
    expected = np.pad(mask, 30, constant_values=values[1])[y + 30, x + 30]
    np.testing.assert_array_equal(warped, expected, strict=True)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Mobius(a=2, b=1, c=4, d=2), "singular"),
        (lambda: Mobius(d=0), "singular"),
        (lambda: Mobius(c=float("nan")), "c must be finite"),
        (lambda: Mobius.view("up", 0.2), "left, right, top, bottom"),
        (lambda: Mobius.view("left", -0.2), "negative"),
        (lambda: Mobius.view("left", 0.75, d=0.75), "pole in the frame"),
        (lambda: Mobius.view("left-top", 0.75), "below 0.707"),
        (lambda: Mobius(c=2).warp_image(noise((9, 9))), "pole in the frame, at x = 2, y = 4"),
        (lambda: Mobius(c=0.2).warp_image(noise((9, 9)), "wrap"), "constant, edge, reflect"),
        (lambda: Mobius(c=0.2).warp_image(noise((9, 9, 3)), fill=(1, 2)), "2 values"),
        (lambda: Mobius(c=0.2).warp_image(noise((9, 9, 3)), fill="black"), "must be a number"),
        (lambda: Mobius(c=0.2).warp_image([[1, 2], [3, 4]]), "NumPy array, not list"),
        (lambda: Mobius(c=0.2).warp_points([[1, 2]], (9, 9, 3)), "height, width"),
        (lambda: Mobius(c=0.2).warp_image(noise((0, 9))), "no pixels"),
        (lambda: Mobius(c=0.2).warp_points(np.zeros((2, 3)), (9, 9)), r"\(n, 2\)"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
