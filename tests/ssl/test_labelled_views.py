"""Views that carry labels, and views with a tilt."""

import numpy as np
import pytest
import torch
from lightly import transforms as stock
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from mmcanon.ssl import with_homography, with_mobius
from tests import landmarks

BOX = np.array([50, 36, 76, 60])
PICTURE = tv_tensors.Image(torch.from_numpy(landmarks.coordinate_picture()).permute(2, 0, 1))
PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))


@pytest.mark.parametrize("wrap", [with_mobius, with_homography])
@pytest.mark.parametrize("shared", [None, False, True])
@pytest.mark.parametrize("step", [v2.Identity(), v2.RandomResizedCrop((96, 128), (1, 1))], ids=["plain", "fused"])
def test_each_view_of_a_v2_transform_has_its_own_warp_and_labels(wrap, shared, step):
    transform = wrap(stock.MultiViewTransformV2([v2.Compose([step])] * 2), p=1, shared=shared)
    boxes = tv_tensors.BoundingBoxes(BOX, format="XYXY", canvas_size=landmarks.SIZE, dtype=torch.float32)
    views = transform(PICTURE, {"boxes": boxes, "mask": tv_tensors.Mask(landmarks.box_mask(BOX)), "warp": None})
    assert torch.equal(views[0][0], views[1][0]) == bool(shared)
    for image, labels in views:
        picture = image.permute(1, 2, 0).numpy()
        landmarks.assert_box_on_its_pixels(picture, BOX, labels["boxes"][0].numpy())
        landmarks.assert_mask_on_its_pixels(picture, BOX, labels["mask"].numpy())
        landmarks.assert_on_its_pixels(picture, [60, 40], labels["warp"].warp_points([60, 40]))


def test_detcons_grid_names_the_same_places_in_views_with_their_own_warps():
    grid = v2.Compose([stock.AddGridTransform(num_rows=2, num_cols=2)])
    transform = with_homography(stock.MultiViewTransformV2([grid] * 2), p=1, degrees=40, mask_fill=9)
    for image, cells in transform(PICTURE, tv_tensors.Mask(torch.zeros(1, *landmarks.SIZE, dtype=torch.int64))):
        x, y, weight = image
        clear = (weight > 0.999) & ((x - 63.5).abs() > 0.1) & ((y - 47.5).abs() > 0.1)
        assert torch.equal(cells[0][clear], (2 * (y > 47.5) + (x > 63.5))[clear])


def views_of(transform):
    torch.manual_seed(0)
    np.random.seed(0)
    return torch.cat([view.flatten() for view in transform(PHOTO)])


@pytest.mark.parametrize("plain", [stock.SimCLRTransform(16), stock.DINOTransform(16, local_crop_size=8)])
def test_the_two_distortions_nest_and_each_replaces_only_its_own_kind(plain):
    mobius = with_mobius(plain, p=1)
    both = with_homography(mobius, p=1)
    assert not torch.equal(views_of(both), views_of(mobius))
    assert torch.equal(views_of(with_homography(both, p=0)), views_of(mobius))
    assert torch.equal(views_of(with_mobius(both, p=0)), views_of(with_homography(plain, p=1)))
