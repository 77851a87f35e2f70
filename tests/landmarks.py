"""A picture whose pixels hold their own coordinates, so that it says where any label ought to be."""

import numpy as np
from scipy import ndimage

SIZE = (96, 128)


def coordinate_picture():
    """Channels x, y and 1. The last shows where fill has been mixed in."""
    return np.dstack([*np.indices(SIZE)[::-1], np.ones(SIZE)]).astype(np.float32)


def random_box(random):
    """Whole pixels near the middle, as (x1, y1, x2, y2) counted from pixel edges."""
    return np.r_[random.integers(48, 56), random.integers(32, 40), random.integers(72, 80), random.integers(56, 64)]


def box_mask(box):
    mask = np.zeros(SIZE, np.uint8)
    mask[box[1] : box[3], box[0] : box[2]] = 1
    return mask


def assert_on_its_pixels(picture, before, after):
    """The picture at each moved point shows the original one, to half a pixel of the input and of the output."""
    for original, (x, y) in zip(np.reshape(before, (-1, 2)), np.reshape(after, (-1, 2)), strict=True):
        shown, right, down = shown_at(picture, [[x, y], [x + 1, y], [x, y + 1]])
        miss = shown - original
        assert np.hypot(*miss) < 0.5
        assert np.hypot(*np.linalg.solve(np.c_[right - shown, down - shown], miss)) < 0.5


def assert_mask_on_its_pixels(picture, box, mask):
    """Only pixels within a twentieth of a pixel of the outline, or on the picture's rim, may go either way."""
    depth, sure = _depth(picture[..., :2], box), picture[..., 2] > 0.999
    assert mask[sure & (depth > 0.05)].all()
    assert not mask[sure & (depth < -0.05)].any()
    assert mask.any()


def assert_outline_on_its_pixels(picture, box, outline):
    """Corners and the middles of edges, counted from pixel edges, show the box's outline."""
    corners = np.reshape(outline, (-1, 2)) - 0.5
    assert np.abs(_depth(shown_at(picture, [*corners, *(corners + np.roll(corners, 1, 0)) / 2]), box)).max() < 0.5


def assert_box_on_its_pixels(picture, box, moved):
    """Each side, counted from pixel edges, is within half a pixel of the region that shows the box."""
    steps = 8
    x, y = (np.arange(steps * (moved[at] - 3), steps * (moved[at + 2] + 3)) / steps - 0.5 for at in (0, 1))
    grid = np.dstack(np.meshgrid(x, y)).reshape(-1, 2)
    inside = grid[_depth(shown_at(picture, grid), box) >= 0] + 0.5
    np.testing.assert_allclose(moved, [*inside.min(axis=0), *inside.max(axis=0)], atol=0.5)


def shown_at(picture, xy):
    rows_and_columns = np.transpose(xy)[::-1]
    return np.stack([ndimage.map_coordinates(picture[..., at], rows_and_columns, order=1) for at in (0, 1)], axis=1)


def _depth(xy, box):
    return np.minimum(xy + 0.5 - box[:2], box[2:] - 0.5 - xy).min(axis=-1)
