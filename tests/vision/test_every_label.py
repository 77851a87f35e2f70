"""Under every transform, every label lands within half a pixel of its pixels, or is refused."""

import collections
import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision import tv_tensors

from mmcanon import vision
from mmcanon.errors import InputError
from mmcanon.geometry import Homography, Warp
from tests import landmarks

SIZE = landmarks.SIZE
PICTURE = torch.from_numpy(landmarks.coordinate_picture()).permute(2, 0, 1)
TRANSFORMS = [
    vision.RandomMobius(p=1),
    vision.RandomHomography(p=1),
    vision.RandomMobiusResizedCrop((110, 120), scale=(0.85, 1), p=1),
    vision.RandomHomographyResizedCrop((110, 120), scale=(0.85, 1), p=1),
]


@pytest.mark.parametrize("in_torch", [False, True])
@pytest.mark.parametrize("transform", TRANSFORMS, ids=lambda transform: type(transform).__name__)
@settings(max_examples=10)
@given(seed=st.integers(0, 2**31))
def test_every_label_lands_on_its_pixels(transform, in_torch, seed):
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    box, points = landmarks.random_box(random), random.uniform((48, 32), (80, 64), (3, 2))
    mask = landmarks.box_mask(box)
    sample = {
        "image": PICTURE.clone().requires_grad_(in_torch),
        "boxes": tv_tensors.BoundingBoxes(box, format="XYXY", canvas_size=SIZE, dtype=torch.float32),
        "classes": tv_tensors.Mask(mask),
        "mask": Image.fromarray(mask),
        "warp": None,
    }
    if hasattr(tv_tensors, "KeyPoints"):
        sample["keypoints"] = tv_tensors.KeyPoints(points[None], canvas_size=SIZE)
    moved = transform(sample)
    picture = moved["image"].detach().permute(1, 2, 0).numpy()
    assert all(type(moved[key]) is type(value) for key, value in sample.items() if key != "warp")
    landmarks.assert_on_its_pixels(picture, points, moved["warp"].warp_points(points))
    landmarks.assert_box_on_its_pixels(picture, box, moved["boxes"][0].numpy())
    for key in ("classes", "mask"):
        landmarks.assert_mask_on_its_pixels(picture, box, np.asarray(moved[key]))
    if "keypoints" in sample:
        landmarks.assert_on_its_pixels(picture, points, moved["keypoints"].numpy())


@pytest.mark.parametrize("padding", ["constant", "edge", "reflect"])
@pytest.mark.parametrize("kind", [vision.RandomBatchMobius, vision.RandomBatchHomography])
def test_a_batch_comes_with_the_warps_that_made_it(kind, padding):
    images, warps = kind(p=0.5, padding_mode=padding, fill=3)(PICTURE.expand(12, -1, -1, -1), return_warps=True)
    for image, warp in zip(images.permute(0, 2, 3, 1).numpy(), warps, strict=True):
        expected = warp.warp_image(landmarks.coordinate_picture(), padding, fill=3, antialias=False)
        assert np.abs(image - expected).mean() < 0.02
    assert 0 < sum(torch.equal(image, PICTURE) for image in images) < 12


def test_gradients_reach_the_matrices_of_a_batch():
    matrices = torch.tensor(Homography.tilt(33, 20).matrix, requires_grad=True)
    images = torch.rand(1, 1, 5, 6, dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda matrices: vision.warp_batch_homography(images, matrices), matrices)
    with pytest.raises(InputError, match="singular"):
        vision.warp_batch_homography(images, torch.ones(3, 3))
    with pytest.raises(InputError, match="horizon"):
        vision.warp_batch_homography(images, Homography.tilt(80).matrix, padding_mode="reflect")


def test_a_warp_in_the_sample_gathers_every_transforms():
    sample = PICTURE, Warp.identity(SIZE)
    for transform in (TRANSFORMS[0], vision.RandomMobius(p=0), TRANSFORMS[3]):
        sample = transform(sample)
    landmarks.assert_on_its_pixels(sample[0].permute(1, 2, 0).numpy(), [60, 40], sample[1].warp_points([60, 40]))


@pytest.mark.parametrize("mode", ["P", "L", "I", "I;16"])
@pytest.mark.parametrize("mask_first", [False, True])
def test_a_pil_mask_keeps_its_classes_and_its_palette(mode, mask_first):
    classes = 7 * landmarks.box_mask([30, 20, 90, 70])
    mask = Image.fromarray(classes.astype({"I": np.int32, "I;16": np.uint16}.get(mode, np.uint8)))
    if mode == "P":
        mask.putpalette([255] * 21 + [200, 0, 0])
    order = -1 if mask_first else 1
    _, moved = vision.RandomMobius(p=1, mask_fill=3)(*[Image.new("RGB", mask.size), mask][::order])[::order]
    assert (moved.mode, moved.getpalette(), np.unique(moved).tolist()) == (mode, mask.getpalette(), [0, 3, 7])


@pytest.mark.parametrize("image", [PICTURE, landmarks.coordinate_picture(), Image.new("RGB", SIZE[::-1])])
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"boxes": torch.ones(2, 4)}, "'boxes' would not move"),
        ({"bboxes": [[0, 0, 4, 4]]}, "'bboxes' would not move"),
        ({"objects": [{"bbox": np.ones(4)}]}, "'bbox' would not move"),
        ({"keypoints": np.ones((1, 17, 2))}, "tv_tensors.KeyPoints"),
        ({"masks": np.zeros((2, *SIZE))}, "tv_tensors.Mask"),
        ({"masks": [np.zeros(SIZE)]}, "tv_tensors.Mask"),
        ({"depth": torch.zeros(*SIZE, 1)}, "tv_tensors.Mask"),
        ({"masks": tv_tensors.Mask(torch.zeros(2, 8, 8))}, "Mask belongs to an image of size"),
        ({"boxes": tv_tensors.BoundingBoxes([0, 0, 4, 4], format="XYXY", canvas_size=(8, 8))}, "belongs to an image"),
        ({"mask": Image.new("P", (8, 8))}, "one size"),
        ({"object": [{"bndbox": {"xmin": "1", "ymin": "1", "xmax": "4", "ymax": "4"}}]}, "'xmin' would not move"),
        (collections.UserDict(masks=tv_tensors.Mask(torch.zeros(SIZE))), "Mask inside the UserDict"),
        (dataclasses.make_dataclass("Target", ["boxes"])(torch.ones(2, 4)), "'boxes' would not move"),
    ],
)
def test_labels_that_would_stay_behind_are_refused_whatever_the_draw(image, labels, message):
    with pytest.raises(InputError, match=message):
        vision.RandomHomography(p=0)(image, labels)


def test_a_container_without_labels_passes():
    about = collections.UserDict(camera="left", exposure=torch.ones(2))
    assert vision.RandomHomography(p=1)(PICTURE, about)[1] is about


def test_a_table_of_classes_is_not_taken_for_the_image():
    moved = vision.RandomMobius(p=1)({"labels": torch.eye(3), "image": PICTURE})
    assert torch.equal(moved["labels"], torch.eye(3))
    assert not torch.equal(moved["image"], PICTURE)


def test_mirrored_copies_do_not_lengthen_what_describes_the_whole_image():
    boxes = tv_tensors.BoundingBoxes([[4, 40, 20, 56], [50, 40, 60, 50]], format="XYXY", canvas_size=SIZE)
    target = {"boxes": boxes, "labels": torch.tensor([7, 8]), "orig_size": torch.tensor(SIZE)}
    _, moved = vision.RandomMobius(1, 0.3, padding_mode="reflect", views="right")(PICTURE, target)
    assert (moved["labels"].tolist(), moved["orig_size"].tolist()) == ([7, 8, 7], list(SIZE))


@pytest.mark.parametrize("fill", [-1, 300, "void"])
def test_a_fill_that_would_become_another_class_is_refused(fill):
    with pytest.raises(InputError, match="fill"):
        vision.RandomMobius(p=1, mask_fill=fill)(PICTURE, tv_tensors.Mask(torch.zeros(SIZE, dtype=torch.uint8)))
