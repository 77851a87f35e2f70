"""Under every step, every label lands within half a pixel of its pixels."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mmengine.dataset import Compose

from mmcanon.errors import InputError
from mmcanon.evaluation import TiltRecipe
from mmcanon.mm import transforms
from mmcanon.mm.crowd import transforms as crowd_transforms
from tests import landmarks
from tests.mm.transforms.steps import OPTIONS, STEPS, run_step

PICTURE = landmarks.coordinate_picture()


def test_no_step_is_missing_here():
    offered = vars(transforms) | {name: getattr(crowd_transforms, name) for name in crowd_transforms.__all__}
    names = {name for name, step in offered.items() if hasattr(step, "transform") and not name.startswith("Load")}
    assert names - OPTIONS.keys() == {"CircularMask", "PackCrowdInputs"}


@pytest.mark.parametrize("name", STEPS)
@settings(max_examples=10)
@given(seed=st.integers(0, 2**31))
def test_every_label_lands_on_its_pixels(name, seed):
    np.random.seed(seed)
    random = np.random.default_rng(seed)
    box, points = landmarks.random_box(random), random.uniform((48, 32), (80, 64), (3, 2)).astype(np.float32)
    mask, boxes = landmarks.box_mask(box), box[None].astype(np.float32)
    outline = box[[0, 1, 2, 1, 2, 3, 0, 3]].tolist()
    sample = {
        "img": PICTURE,
        "img2": PICTURE,
        "img_path": f"{seed}.jpg",
        "gt_points": points,
        "gt_bboxes": boxes,
        "gt_keypoints": np.c_[points, np.ones(3, np.float32)][None],
        "proposals": torch.from_numpy(boxes),
        **dict.fromkeys(["gt_seg_map", "gt_edge_map", "gt_depth_map", "img_mask", "parts"], mask),
        "seg_fields": ["gt_seg_map", "parts"],
        "keypoints": points[None],
        "keypoints_visible": np.ones((1, 3), np.float32),
        "bbox": boxes - 0.5,
        "bbox_center": (boxes[:, :2] + boxes[:, 2:]) / 2 - 0.5,
        "bbox_scale": boxes[:, 2:] - boxes[:, :2],
        "segmentation": [outline],
    }
    results = run_step(name, dict(sample), random)
    picture = results["img"]
    for key, value in sample.items():
        assert (type(results[key]), getattr(results[key], "dtype", 0)) == (type(value), getattr(value, "dtype", 0)), key
    assert results["img_shape"] == picture.shape[:2]
    np.testing.assert_array_equal(results["img2"], picture)
    for moved in (results["gt_points"], results["gt_keypoints"][..., :2], results["keypoints"]):
        landmarks.assert_on_its_pixels(picture, points, moved)
    landmarks.assert_on_its_pixels(picture, points, results["warp"].warp_points(points))
    centre, half = results["bbox_center"][0] + 0.5, results["bbox_scale"][0] / 2
    window = np.r_[centre - half, centre + half]
    for moved in (results["gt_bboxes"][0], results["proposals"][0].numpy(), results["bbox"][0] + 0.5, window):
        landmarks.assert_box_on_its_pixels(picture, box, moved)
    for key in ("gt_seg_map", "gt_edge_map", "gt_depth_map", "img_mask", "parts"):
        landmarks.assert_mask_on_its_pixels(picture, box, results[key] == 1)
    landmarks.assert_outline_on_its_pixels(picture, box, results["segmentation"][0])
    assert results["keypoints_visible"].all()
    assert results["gt_depth_map"].max() == 1

    results = run_step(name, {"img": PICTURE, "gt_masks": mask[None]}, random)
    landmarks.assert_mask_on_its_pixels(results["img"], box, results["gt_masks"][0])


def test_the_warps_of_steps_in_a_row_are_chained_even_when_one_is_skipped():
    steps = [("RandomMobius", {"prob": 1}), ("RandomMobius", {"prob": 0}), ("TiltView", {"degrees": 30})]
    steps = [{"type": f"mmcanon.{name}", **options} for name, options in [*steps, ("Letterbox", {"size": 90})]]
    results = Compose(steps)({"img": PICTURE})
    landmarks.assert_on_its_pixels(results["img"], [60, 40], results["warp"].warp_points([60, 40]))
    assert Compose(steps[1:2])({"img": PICTURE})["warp"].warp_points([3, 4]).tolist() == [[3, 4]]


def test_mmdetections_matrix_follows_a_tilt_and_cannot_follow_a_mobius_view():
    sample = {"img": PICTURE, "homography_matrix": np.diag([2, 2, 1])}
    results = run_step("TiltView", dict(sample), None)
    x, y, depth = results["homography_matrix"] @ [30.25, 20.25, 1]
    landmarks.assert_on_its_pixels(results["img"], [60, 40], np.array([x, y]) / depth - 0.5)
    assert np.isnan(run_step("MobiusView", sample, None)["homography_matrix"]).all()


def person(keypoints, box):
    visible = np.ones((1, len(keypoints), 2), np.float32)
    return {
        "img": PICTURE,
        "keypoints": np.float32([keypoints]),
        "keypoints_visible": visible,
        "bbox": np.float32([box]),
    }


def test_a_person_who_leaves_the_frame_keeps_a_row_and_a_box():
    step = Compose([{"type": "mmcanon.MobiusView", "view": "right", "magnitude": 0.3}])
    results = step(person([[124, 48]], [120, 44, 127, 52]))
    assert results["keypoints_visible"].tolist() == [[[0, 1]]]
    assert 128 < results["bbox"][0, 0] < results["keypoints"][0, 0, 0] < results["bbox"][0, 2]


def test_a_mirror_swaps_left_and_right_keypoints_and_a_resize_changes_the_area():
    sample = {**person([[10, 5], [30, 7]], [0, 0, 40, 20]), "flip_indices": [1, 0], "area": np.array(100, np.float32)}
    assert run_step("CrowdFlip", dict(sample), None)["keypoints"].tolist() == [[[97, 7], [117, 5]]]
    assert Compose([{"type": "mmcanon.SquareResize", "size": 48}])(sample)["area"] == pytest.approx(25)


def test_proposals_are_dropped_with_their_scores():
    sample = {"img": PICTURE, "proposals": [[122, 44, 128, 52], [50, 40, 60, 50]], "proposals_scores": [0.9, 0.4]}
    results = Compose([{"type": "mmcanon.MobiusView", "view": "right", "magnitude": 0.3}])(sample)
    assert (len(results["proposals"]), results["proposals_scores"]) == (1, [0.4])


def test_a_tilt_view_gives_each_file_the_suites_distortion():
    results = run_step("TiltView", {"img": PICTURE, "img_path": "data/val/n01/a.JPEG"}, None)
    np.testing.assert_array_equal(results["img"], TiltRecipe().distort(PICTURE, "45-black", "n01/a.JPEG"))


@pytest.mark.parametrize("name", STEPS)
def test_every_step_refuses_what_it_cannot_move(name):
    refusals = {
        "after LoadAnnotations": {"instances": [{"bbox": [0, 0, 4, 4]}]},
        "after LoadProposals": {"proposals": {"bboxes": np.zeros((1, 4))}},
        "upright boxes": {"gt_bboxes": np.zeros((1, 5))},
        "gt_seg_map of size": {"gt_seg_map": np.zeros((4, 4))},
        "gt_masks of size": {"gt_masks": np.zeros((1, 4, 4))},
        "gt_masks as BitmapMasks": {"gt_masks": [[[0, 0, 4, 0, 4, 4]]]},
        "does not know gt_semantic_seg": {"gt_semantic_seg": np.zeros(landmarks.SIZE)},
        "gt_bboxes_ignore": {"gt_bboxes_ignore": np.zeros((1, 4))},
        "one row for each instance": {"gt_bboxes": np.zeros((2, 4)), "gt_bboxes_labels": np.zeros(1)},
        "keypoints_3d": {"keypoints_3d": np.zeros((1, 17, 3))},
        "before GenerateTarget": {"heatmaps": np.zeros((17, 8, 8))},
        "keypoints of shape": {"keypoints": np.zeros((17, 2))},
    }
    for message, labels in refusals.items():
        with pytest.raises(InputError, match=message):
            run_step(name, {"img": PICTURE, **labels}, np.random.default_rng(0))
