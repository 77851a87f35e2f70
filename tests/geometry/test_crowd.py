import itertools

import cv2
import numpy as np
import pytest
from PIL import Image

from mmcanon.errors import InputError
from mmcanon.geometry import Mobius, crowd_mobius
from mmcanon.mm.crowd.datasets._point_formats import read_mat_heads

SIGMA, RIM, FAINT = 3, 8, 0.1  # such a dot still covers a pixel where magnitude 0.6 shrinks it six times


def dots(size, heads):
    image = np.zeros(size, np.float32)
    for x, y in heads:
        ys, xs = np.ogrid[int(y) - RIM + 1 : int(y) + RIM + 1, int(x) - RIM + 1 : int(x) + RIM + 1]
        image[ys, xs] = np.maximum(image[ys, xs], np.exp(-((xs - x) ** 2 + (ys - y) ** 2) / (2 * SIGMA**2)))
    return image


def misses(size, heads, **options):
    """Warp dots as pixels, require a label in each blob and a blob at each label, and measure the lone dots."""
    heads = heads[((heads >= RIM) & (heads < np.subtract(size[::-1], RIM + 1))).all(axis=1)]
    image, labels = crowd_mobius(dots(size, heads), heads, p=1, **options)
    count, blobs = cv2.connectedComponents((image > FAINT).astype(np.uint8))
    own = blobs[tuple(labels.round().astype(int).T[::-1])]
    assert own.all(), "a label lacks a dot"
    whole = np.setdiff1d(np.arange(1, count), np.concatenate([blobs[0], blobs[-1], blobs[:, 0], blobs[:, -1]]))
    labels_in = np.bincount(own, minlength=count)
    assert labels_in[whole].all(), "a dot lacks a label"
    ys, xs = np.nonzero(blobs)
    mass, x, y = (np.bincount(blobs[ys, xs], (image[ys, xs] - FAINT) * factor) for factor in (1, xs, ys))
    lone = np.isin(own, whole) & (labels_in[own] == 1)
    return np.hypot(*(np.stack([x, y], axis=1)[own[lone]] / mass[own[lone], None] - labels[lone]).T)


@pytest.mark.parametrize("auto_crowd", [False, True])
@pytest.mark.parametrize("view", Mobius.VIEWS)
def test_dots_land_on_their_labels_at_the_largest_magnitude(view, auto_crowd):
    heads = np.random.default_rng(0).random((150, 2)) * (1024, 768)
    errors = misses((768, 1024), heads, views=view, magnitude=0.6, auto_crowd=auto_crowd)
    assert len(errors) > 30
    assert np.percentile(errors, 99) < 0.5


@pytest.mark.parametrize("auto_crowd", [False, True])
def test_dots_land_on_shanghaitech_heads(real_data, auto_crowd):
    files = sorted((real_data / "ShanghaiTech").glob("part_*/train_data/ground*truth/*.mat"))
    settings = itertools.cycle(itertools.product(Mobius.VIEWS, (0.2, 0.4, 0.6)))
    errors = []
    for file, (view, magnitude) in zip(files[:48], settings, strict=False):
        with Image.open(file.parents[1] / "images" / f"{file.stem.removeprefix('GT_')}.jpg") as image:
            size = image.size[::-1]
        points = read_mat_heads(file).points
        errors += misses(size, points, views=view, magnitude=magnitude, auto_crowd=auto_crowd).tolist()
    print(f"{len(errors)} lone dots: median {np.median(errors):.3f}, 99% {np.percentile(errors, 99):.3f} px")
    assert len(errors) > 1000
    assert np.percentile(errors, 99) < 0.5


def test_auto_crowd_adds_to_the_heads_of_mpd_cc():
    image, heads = np.full((60, 80), 9, np.uint8), np.random.default_rng(0).random((200, 2)) * (79, 59)
    black, kept = crowd_mobius(image, heads, p=1, magnitude=0.5, views="top")
    filled, more = crowd_mobius(image, heads, p=1, magnitude=0.5, views="top", auto_crowd=True)
    assert len(kept) < min(len(heads), len(more))
    assert np.array_equal(more[: len(kept)], kept)
    assert (black.min(), filled.min(), filled.shape, filled.dtype) == (0, 9, image.shape, image.dtype)


@pytest.mark.parametrize("heads", [[], [[-30, 5], [10, 400]]])
@pytest.mark.parametrize("auto_crowd", [False, True])
def test_nobody_in_the_frame_stays_nobody(heads, auto_crowd):
    assert crowd_mobius(np.zeros((20, 30, 3)), heads, p=1, d=0.75, auto_crowd=auto_crowd)[1].shape == (0, 2)


def test_a_tenth_are_distorted_and_either_generator_repeats():
    image, rng = np.zeros((9, 9)), np.random.default_rng(0)
    assert 25 <= sum(crowd_mobius(image, [], rng=rng)[0] is not image for _ in range(400)) <= 55

    def draw(seed, rng):
        np.random.seed(seed)
        return crowd_mobius(image, [[3, 5]], p=1, rng=rng)[1].tolist()

    assert draw(0, None) == draw(0, None) != draw(1, None)
    assert draw(0, np.random.default_rng(5)) == draw(1, np.random.default_rng(5))


def test_points_of_the_wrong_shape_are_refused_even_without_a_draw():
    with pytest.raises(InputError, match=r"\(n, 2\)"):
        crowd_mobius(np.zeros((9, 9)), np.zeros((4, 3)), p=0)
