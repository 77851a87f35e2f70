"""Labels land where their pixels do."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree

from mmcanon.errors import InputError
from mmcanon.geometry import Mobius, Warp

SIZE = (120, 160)
names = st.sampled_from(Mobius.VIEWS + Mobius.DIAGONAL_VIEWS)
views = st.builds(Mobius.view, names, st.floats(0.05, 0.4), st.sampled_from([0.75, 1]))
paddings = st.sampled_from(["constant", "edge", "reflect"])
sizes = st.tuples(st.integers(90, 200), st.integers(90, 200))
shares = st.tuples(st.floats(0.1, 0.9), st.floats(0.1, 0.9))


def blob(size, xy, sigma=1.5):
    y, x = np.indices(size)
    return np.exp(-((x - xy[0]) ** 2 + (y - xy[1]) ** 2) / (2 * sigma**2)).astype(np.float32)


def blob_centres(image):
    regions, count = ndimage.label(image > 0.05, np.ones((3, 3)))
    return np.reshape(ndimage.center_of_mass(image, regions, range(1, count + 1)), (-1, 2))[:, ::-1]


def away_from_the_edge(points, size, margin=9):
    return points[((points > margin) & (points < np.array(size[::-1]) - 1 - margin)).all(axis=1)]


def assert_same_points(dots, labels, size):
    for some, others in ((dots, labels), (labels, dots)):
        assert (KDTree(others).query(away_from_the_edge(some, size))[0] < 0.5).all()


def filled(box, size=SIZE):
    mask = np.zeros(size, bool)
    mask[box[1] : box[3], box[0] : box[2]] = True
    return mask


def tight_box(mask):
    y, x = np.nonzero(mask)
    return np.array([x.min() - 0.5, y.min() - 0.5, x.max() + 0.5, y.max() + 0.5])


@given(views, paddings, sizes, shares)
def test_every_blob_has_a_point_and_every_point_a_blob(mobius, padding, size, share):
    point = np.multiply(share, size[::-1])
    dots = blob_centres(mobius.as_warp(size).warp_image(blob(size, point), padding))
    assert_same_points(dots, mobius.warp_labels(size, points=[point], padding_mode=padding).points, size)


@given(views, paddings, shares)
def test_points_follow_a_chain_with_a_crop_a_resize_and_a_flip(mobius, padding, share):
    size, point = (300, 400), np.multiply(share, (400, 300))
    crop = Warp.resize((240, 330), (100, 110)) @ Warp.crop(size, 30, 20, (240, 330))
    warp = Warp.flip((100, 110)) @ crop @ mobius.as_warp(size)
    dots = blob_centres(warp.warp_image(blob(size, point, sigma=4), padding))
    assert_same_points(dots, warp.warp_labels(points=[point], padding_mode=padding).points, (100, 110))


def test_copies_are_labelled_beyond_the_first_ring_of_mirrors():
    size, mobius, point = (600, 800), Mobius.view("left", 0.6, d=0.75), (380.0, 310.0)
    labels = mobius.warp_labels(size, points=[point], padding_mode="reflect")
    assert mobius.inverse().warp_points(labels.points, size)[:, 0].max() > 3 * 800
    assert labels.is_copy.tolist() == [False] + [True] * (len(labels.index) - 1)
    dots = blob_centres(mobius.as_warp(size).warp_image(blob(size, point, sigma=12), "reflect"))
    assert len(away_from_the_edge(dots, size)) > 5
    assert (KDTree(labels.points).query(away_from_the_edge(dots, size))[0] < 1).all()


def test_a_point_on_a_mirror_is_not_doubled():
    labels = Mobius(d=0.6).warp_labels((41, 41), points=[[0, 20], [40, 40]], padding_mode="reflect")
    np.testing.assert_allclose(labels.points, [[8, 20], [32, 32]])


def test_points_are_never_clamped_but_unseen_ones_are_not_labels():
    mobius, points = Mobius.view("right", 0.3), [[159, 60], [80, 60], [-3, 60]]
    assert mobius.warp_points(points, SIZE)[0, 0] > 180
    assert mobius.warp_labels(SIZE, points=points).index.tolist() == [1]


@given(views, st.integers(0, 110), st.integers(0, 70), st.integers(12, 160), st.integers(12, 120))
def test_a_box_tightly_bounds_the_warped_filled_box(mobius, left, top, width, height):
    box = np.minimum([left, top, left + width, top + height], [160, 120, 160, 120])
    # Eight times finer pixels, so that a sharp corner shows to within a fraction of a pixel.
    fine = Warp.resize(SIZE, (960, 1280)) @ mobius.as_warp(SIZE)
    shape = fine.warp_mask(filled(box))
    labels = mobius.warp_labels(SIZE, boxes=[box - 0.5])
    if shape.sum() > 640:
        np.testing.assert_allclose(labels.boxes[0], (tight_box(shape) + 0.5) / 8 - 0.5, atol=1)
    elif not shape.any():
        assert (np.prod(labels.boxes[:, 2:] - labels.boxes[:, :2], axis=1) < 2).all()


def test_warp_boxes_bounds_the_arcs_and_not_only_the_corners():
    mobius, box = Mobius.view("right", 0.3), np.array([20, 25, 110, 95])
    moved = mobius.warp_boxes([box - 0.5], SIZE)[0]
    np.testing.assert_allclose(moved, tight_box(mobius.warp_mask(filled(box))), atol=1)
    assert moved[2] > mobius.warp_points([[109.5, 24.5], [109.5, 94.5]], SIZE)[:, 0].max() + 4


def test_a_box_that_covers_the_frame_is_the_frame():
    labels = Mobius(c=0.1, d=3).warp_labels(SIZE, boxes=[[0, 0, 159, 119]])
    np.testing.assert_allclose(labels.boxes, [[-0.5, -0.5, 159.5, 119.5]])


@pytest.mark.parametrize("view", Mobius.VIEWS)
@pytest.mark.parametrize("magnitude", [0.3, 0.6])
def test_mirrored_masks_add_up_to_the_mirrored_picture_and_refit_their_boxes(view, magnitude):
    mobius, boxes = Mobius.view(view, magnitude, d=0.75), np.array([[8, 10, 60, 50], [100, 70, 150, 110]])
    masks = np.stack([np.tril(filled(box), 50) for box in boxes])
    labels = mobius.warp_labels(SIZE, boxes=boxes - 0.5, masks=masks, padding_mode="reflect")
    assert labels.is_copy.any()
    np.testing.assert_array_equal(labels.boxes, [tight_box(mask) for mask in labels.masks])
    for row, mask in enumerate(masks):
        assert (labels.masks[labels.index == row].any(axis=0) != mobius.warp_mask(mask, "reflect")).sum() <= 2


@pytest.mark.parametrize("view", Mobius.VIEWS)
def test_mirrored_boxes_hold_their_own_pixels_even_next_to_the_pole(view):
    mobius, box = Mobius.view(view, 0.6), np.array([20, 20, 140, 100])
    labels = mobius.warp_labels(SIZE, boxes=[box - 0.5], padding_mode="reflect")
    regions = ndimage.label(mobius.warp_mask(filled(box), "reflect"), np.ones((3, 3)))[0]
    large = [tight_box(regions == number) for number in np.flatnonzero(np.bincount(regions.ravel()) > 150)[1:]]
    assert len(large) >= 3
    assert (KDTree(labels.boxes).query(large, p=np.inf)[0] < 3).all()


def test_an_instance_is_dropped_whole_and_a_blank_mask_leaves_its_box():
    boxes = np.array([[150, 55, 160, 65], [70, 50, 90, 70], [30, 30, 50, 50]])
    masks = [filled(boxes[0]), filled(boxes[1]), np.zeros(SIZE, bool)]
    labels = Mobius.view("right", 0.3).warp_labels(SIZE, boxes=boxes - 0.5, masks=masks, points=boxes[:, :2])
    assert labels.index.tolist() == [1, 2]
    assert len(labels.boxes) == len(labels.masks) == len(labels.points) == 2
    assert np.isfinite(labels.boxes).all()


def test_keypoints_lose_their_visibility_outside_the_frame():
    mobius, keypoints = Mobius.view("right", 0.3), np.array([[[80, 60, 2], [159, 60, 2], [70, 50, 0], [60, 40, 1]]])
    moved = mobius.warp_labels(SIZE, keypoints=keypoints).keypoints
    assert moved[0, :, 2].tolist() == [2, 0, 0, 1]
    np.testing.assert_allclose(moved[0, :, :2], mobius.warp_points(keypoints[0, :, :2], SIZE))


def test_a_mirrored_copy_swaps_its_left_and_right_keypoints():
    labels = Mobius(d=0.6).warp_labels(
        (41, 41), keypoints=[[[5, 20, 1], [10, 20, 2]]], padding_mode="reflect", flip_indices=[1, 0]
    )
    np.testing.assert_allclose(labels.keypoints, [[[11, 20, 1], [14, 20, 2]], [[2, 20, 2], [5, 20, 1]]])


@pytest.mark.parametrize("padding", ["constant", "reflect"])
def test_empty_labels(padding):
    labels = Mobius(c=0.3).warp_labels(SIZE, points=[], boxes=[], keypoints=[], masks=[], padding_mode=padding)
    shapes = [part.shape for part in (labels.index, labels.points, labels.boxes, labels.keypoints, labels.masks)]
    assert shapes == [(0,), (0, 2), (0, 4), (0, 0, 3), (0, *SIZE)]
    assert Mobius(c=0.3).warp_boxes([], SIZE).shape == (0, 4)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({}, "no labels"),
        ({"points": [[1, 2]], "boxes": []}, "1 points, 0 boxes"),
        ({"boxes": [[50, 50, 10, 10]]}, "box 0 ends before it starts"),
        ({"keypoints": [[1, 2, 3]]}, r"\(n, k, 3\)"),
        ({"masks": np.ones((1, 5, 5))}, r"\(n, 120, 160\)"),
    ],
)
def test_malformed_labels_are_named(labels, message):
    with pytest.raises(InputError, match=message):
        Mobius(c=0.3).warp_labels(SIZE, **labels)
