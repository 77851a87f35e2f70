"""The real classes of MMDetection and MMPose's run-length codes, under every step."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import landmarks
from tests.mm.transforms.steps import STEPS, run_step

boxes = pytest.importorskip("mmdet.structures.bbox")
masks = pytest.importorskip("mmdet.structures.mask")
codes = pytest.importorskip("xtcocotools.mask")

PICTURE = landmarks.coordinate_picture()


@pytest.mark.parametrize("name", STEPS)
@settings(max_examples=5)
@given(seed=st.integers(0, 2**31))
def test_each_class_lands_on_its_pixels_and_comes_back_as_itself(name, seed):
    np.random.seed(seed)
    random = np.random.default_rng(seed)
    box = landmarks.random_box(random)
    mask, outline = landmarks.box_mask(box), box[[0, 1, 2, 1, 2, 3, 0, 3]].astype(float)

    crowd = [np.zeros(6)]
    polygons = masks.PolygonMasks([[outline], crowd], *landmarks.SIZE)
    results = run_step(
        name, {"img": PICTURE, "gt_bboxes": boxes.HorizontalBoxes(np.float32([box, box])), "gt_masks": polygons}, random
    )
    assert (type(results["gt_bboxes"]), type(results["gt_masks"])) == (boxes.HorizontalBoxes, masks.PolygonMasks)
    assert (results["gt_masks"].height, results["gt_masks"].width) == results["img"].shape[:2]
    assert results["gt_masks"].areas[1] == 0
    landmarks.assert_outline_on_its_pixels(results["img"], box, results["gt_masks"].masks[0][0])
    for moved in results["gt_bboxes"].numpy():
        landmarks.assert_box_on_its_pixels(results["img"], box, moved)

    people = {"keypoints": np.zeros((1, 1, 2)), "invalid_segs": [codes.encode(np.asfortranarray(mask))]}
    results = run_step(name, {"img": PICTURE, "gt_masks": masks.BitmapMasks([mask], *landmarks.SIZE), **people}, random)
    assert (type(results["gt_masks"]), results["gt_masks"].masks.dtype) == (masks.BitmapMasks, np.uint8)
    for moved in (results["gt_masks"].masks[0], codes.decode(results["invalid_segs"][0])):
        landmarks.assert_mask_on_its_pixels(results["img"], box, moved)


@pytest.mark.parametrize("kind", [masks.BitmapMasks, masks.PolygonMasks])
def test_a_photo_without_instances(kind):
    sample = {
        "img": PICTURE,
        "gt_bboxes": boxes.HorizontalBoxes(np.zeros((0, 4))),
        "gt_masks": kind([], *landmarks.SIZE),
    }
    results = run_step("SquareResize", sample, None)
    assert (type(results["gt_masks"]), results["gt_masks"].to_ndarray().shape) == (kind, (0, 80, 80))
    assert results["gt_bboxes"].shape == (0, 4)
