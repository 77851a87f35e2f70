import pickle

import cv2
import numpy as np
import pytest
from mmcv.transforms import LoadAnnotations
from mmengine.dataset import Compose
from mmengine.registry import TRANSFORMS

from mmcanon.errors import InputError
from mmcanon.evaluation import PerspectiveRecipe
from mmcanon.geometry import Mobius

SIZE = (60, 80)
VIEW = Mobius.view("right", 0.3)
FIXED = {"type": "mmcanon.MobiusView", "view": "right", "magnitude": 0.3}
IMAGE = np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)
BOXES = np.array([[74, 26, 80, 34], [2, 20, 22, 40], [35, 20, 55, 40]], np.float32)  # the first leaves the frame


def detection_sample():
    masks = np.zeros((3, *SIZE), np.uint8)
    for mask, (x1, y1, x2, y2) in zip(masks, BOXES.astype(int), strict=True):
        mask[y1:y2, x1:x2] = 1
    labels = np.array([1, 2, 3])
    painted = np.tensordot(labels, masks, 1).astype(np.uint8)
    return {
        "img": painted * 50,
        "gt_bboxes": BOXES.copy(),
        "gt_bboxes_labels": labels,
        "gt_ignore_flags": labels == 3,
        "gt_masks": masks,
        "gt_keypoints": np.c_[(BOXES[:, :2] + BOXES[:, 2:]) / 2, [2, 2, 2]][:, None],
        "gt_seg_map": painted,
        "gt_parts": painted,
        "seg_fields": ["gt_seg_map", "gt_parts"],
    }


@pytest.mark.parametrize("padding", ["constant", "edge", "reflect"])
@pytest.mark.parametrize(
    "step",
    [FIXED, {"type": "mmcanon.RandomMobiusResizedCrop", "scale": (70, 90), "crop_ratio_range": 0.95, "prob": 1}],
)
def test_every_label_key_stays_with_its_pixels(step, padding):
    fixed = {} if step is FIXED else {"views": "right", "magnitude": 0.3}
    np.random.seed(0)
    results = Compose([{**step, **fixed, "padding_mode": padding}])(detection_sample())
    labels = results["gt_bboxes_labels"]
    assert (labels[:2].tolist(), len(labels) > 2) == ([2, 3], padding == "reflect")
    assert results["gt_ignore_flags"].tolist() == (labels == 3).tolist()
    assert results["img_shape"] == results["img"].shape == results["gt_seg_map"].shape
    np.testing.assert_array_equal(results["gt_parts"], results["gt_seg_map"])
    assert (255 in results["gt_seg_map"]) == (padding != "reflect")
    instances = zip(labels, results["gt_bboxes"], results["gt_masks"], results["gt_keypoints"], strict=True)
    for label, box, mask, ((x, y, visibility),) in instances:
        rows, columns = np.nonzero(mask)
        assert box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert np.median(results["gt_seg_map"][rows, columns]) == label
        assert not visibility or results["img"][round(y), round(x)] == 50 * label


def test_boxes_alone_count_from_pixel_edges():
    results = TRANSFORMS.build(FIXED)({"img": IMAGE, "gt_bboxes": BOXES})
    np.testing.assert_allclose(results["gt_bboxes"], VIEW.warp_boxes(BOXES[1:] - 0.5, SIZE) + 0.5, atol=1e-4)
    np.testing.assert_array_equal(results["img"], VIEW.warp_image(IMAGE))


def test_a_sample_without_instances():
    sample = {key: value[:0] if len(value) == 3 else value for key, value in detection_sample().items()}
    results = TRANSFORMS.build({**FIXED, "padding_mode": "reflect"})(sample)
    shapes = [results[key].shape for key in ("gt_bboxes", "gt_bboxes_labels", "gt_masks", "gt_keypoints")]
    assert shapes == [(0, 4), (0,), (0, *SIZE), (0, 1, 3)]


def test_draws_follow_numpys_global_seed():
    step = pickle.loads(pickle.dumps(TRANSFORMS.build({"type": "mmcanon.RandomMobius", "prob": 1})))

    def draws(seed):
        np.random.seed(seed)
        return [step({"img": IMAGE})["img"].tobytes() for _ in range(3)]

    assert draws(0) == draws(0)
    assert len({*draws(0), *draws(1)}) == 6


def test_mmcv_can_share_one_draw_between_frames():
    broadcast = {"type": "TransformBroadcaster", "mapping": {"img": "frames"}, "auto_remap": True}
    step = {**broadcast, "share_random_params": True, "transforms": [{"type": "mmcanon.RandomMobius", "prob": 1}]}
    first, second = TRANSFORMS.build(step)({"frames": [IMAGE, IMAGE]})["frames"]
    assert np.array_equal(first, second)
    assert not np.array_equal(first, IMAGE)


def test_a_view_with_a_range_gives_each_file_the_benchmarks_distortion():
    step = TRANSFORMS.build({"type": "mmcanon.MobiusView", "view": "top", "d": 0.75, "padding_mode": "edge"})
    warped = step({"img": IMAGE, "img_path": "data/val/n01/a.JPEG"})["img"]
    np.testing.assert_array_equal(warped, PerspectiveRecipe().distort(IMAGE, "PD-TI", "n01/a.JPEG"))


@pytest.mark.parametrize("task", ["detection", "segmentation"])
def test_labels_must_be_loaded_first(task, tmp_path):
    cv2.imwrite(str(tmp_path / "map.png"), np.ones(SIZE, np.uint8))
    boxes = task == "detection"
    listed = {"instances": [{"bbox": BOXES[2]}]} if boxes else {"seg_map_path": str(tmp_path / "map.png")}
    load = LoadAnnotations(with_bbox=boxes, with_label=False, with_seg=not boxes)
    with pytest.raises(InputError, match="after LoadAnnotations"):
        Compose([{"type": "mmcanon.RandomMobius"}, load])({"img": IMAGE, **listed})
    results = Compose([load, FIXED])({"img": IMAGE, **listed})
    assert (results["gt_bboxes"] != BOXES[2]).all() if boxes else 255 in results["gt_seg_map"]


def test_mistakes_are_named():
    with pytest.raises(InputError, match="between 0 and 1"):
        TRANSFORMS.build({"type": "mmcanon.RandomMobius", "prob": 60})
    with pytest.raises(InputError, match="pole"):
        TRANSFORMS.build({**FIXED, "magnitude": 1})
    with pytest.raises(InputError, match="after LoadImageFromFile"):
        TRANSFORMS.build(FIXED)({"img_path": "a.jpg"})
