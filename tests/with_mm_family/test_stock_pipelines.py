"""Our steps inside the configs that MMDetection, MMSegmentation and MMPose ship, on real photos."""

import cv2
import numpy as np
import pytest
from mmengine.config import Config
from mmengine.registry import DATASETS, DefaultScope

from mmcanon.geometry import Warp
from tests import landmarks

pytest.importorskip("mmdet")

SAMPLES = 200
RTMDET = "mmdet::rtmdet/rtmdet-ins_l_8xb32-300e_coco.py"
DEEPLAB = "mmseg::deeplabv3/deeplabv3_r50-d8_4xb4-80k_coco-stuff164k-512x512.py"
TOP_DOWN = "mmpose::body_2d_keypoint/topdown_heatmap/coco/td-hm_res50_8xb64-210e_coco-256x192.py"
BOTTOM_UP = "mmpose::body_2d_keypoint/dekr/coco/dekr_hrnet-w32_8xb10-140e_coco-512x512.py"
STEPS = ["mmcanon.RandomMobius", "mmcanon.RandomHomography"]
INSTANCES = {"ann_file": "instances.json", "data_prefix": {"img": "images"}}
PEOPLE = {"ann_file": "people.json", "data_prefix": {"img": "images"}}


@pytest.fixture
def stock(coco, tmp_path):
    """Builds a stock config's training set on our photos, with one step put into its pipeline."""
    scopes = []

    def build(name, place, step, **paths):
        np.random.seed(0)
        (tmp_path / "config.py").write_text(f"_base_ = [{name!r}]")
        config = Config.fromfile(tmp_path / "config.py")
        scopes.append(DefaultScope.overwrite_default_scope(config.default_scope))
        scopes[-1].__enter__()
        dataset = config.train_dataloader.dataset
        dataset.update(data_root=str(coco), **paths)
        dataset.pipeline.insert(place, step)
        return DATASETS.build(dataset)

    yield build
    scopes.pop().__exit__(None, None, None)


def samples(dataset, count=SAMPLES):
    return (dataset[index % len(dataset)] for index in range(count))


@pytest.mark.parametrize("step", STEPS)
def test_rtmdet_ins(stock, step):
    for sample in samples(stock(RTMDET, 2, {"type": step}, **INSTANCES)):
        instances = sample["data_samples"].gt_instances
        assert sample["inputs"].shape == (3, 640, 640)
        assert (type(instances.masks).__name__, type(instances.bboxes).__name__) == ("PolygonMasks", "HorizontalBoxes")
        assert len(instances.masks) == len(instances.labels) == len(instances.bboxes) > 0
        np.testing.assert_allclose(instances.masks.get_bboxes("hbox").tensor, instances.bboxes.tensor, atol=0.5)


@pytest.mark.parametrize("step", STEPS)
def test_deeplab(stock, step):
    dataset = stock(DEEPLAB, 2, {"type": step}, data_prefix={"img_path": "images", "seg_map_path": "maps"})
    for index, sample in enumerate(samples(dataset)):
        classes = sample["data_samples"].gt_sem_seg.data
        given = dataset.pipeline.transforms[1](dataset.get_data_info(index % len(dataset)))["gt_seg_map"]
        assert classes.shape[1:] == sample["inputs"].shape[1:]
        assert np.isin(classes, [*np.unique(given), 255]).all()


@pytest.mark.parametrize("place", [1, 2, 6], ids=["after loading", "after the box", "after the crop"])
@pytest.mark.parametrize("step", STEPS)
def test_top_down_pose(stock, step, place):
    dataset = stock(TOP_DOWN, place, {"type": step}, **PEOPLE)
    for sample in samples(dataset):
        assert sample["inputs"].shape == (3, 256, 192)
        assert sample["data_samples"].gt_fields.heatmaps.shape == (17, 64, 48)

    # With a picture of coordinates in place of each photo, the packed pixels say where each keypoint came from.
    checked = 0
    for index in range(30):
        results = dataset.get_data_info(index)
        before, size = results["keypoints"][0].copy(), cv2.imread(results["img_path"]).shape[:2]
        results["img"] = np.dstack([*np.indices(size)[::-1], np.ones(size)]).astype(np.float32)
        for transform in dataset.pipeline.transforms[:-1]:
            results = transform(results)
        before = before[results["flip_indices"]] if results["flip"] else before
        for original, (x, y), weight in zip(
            before, results["transformed_keypoints"][0], results["keypoint_weights"][0], strict=True
        ):
            if (
                weight
                and 1 < x < 189
                and 1 < y < 253
                and results["img"][int(y) : int(y) + 3, int(x) : int(x) + 3, 2].min() > 0.99999
            ):
                assert np.hypot(*landmarks.shown_at(results["img"], [[x, y]])[0] - original) < 0.5
                checked += 1
    assert checked > 250


def test_bottom_up_pose(stock):
    dataset = stock(BOTTOM_UP, 1, {"type": STEPS[1]}, **PEOPLE)
    assert all(sample["inputs"].shape == (3, 512, 512) for sample in samples(dataset, 20))


def overlaps(dataset, fineness):
    """For each instance of each sample: the pixels that its polygon and its bitmap share, and that either covers."""
    load, annotate, step = dataset.pipeline.transforms[:3]
    for index in range(SAMPLES):
        before = annotate(load(dataset.get_data_info(index % len(dataset))))
        polygons, size = before["gt_masks"], before["img_shape"]
        after = step({**before, "gt_instances_ids": np.arange(len(polygons))})
        fine = fineness * size[0], fineness * size[1]
        warp = after["warp"] @ Warp.resize(fine, size)
        drawn = (polygons[row].resize(fine).to_ndarray()[0].T for row in range(len(polygons)))
        expected = np.stack([warp.warp_mask(cv2.transpose(plane.view(np.uint8))) > 0 for plane in drawn])
        found = np.zeros_like(expected)
        found[after["gt_instances_ids"]] = after["gt_masks"].to_ndarray()
        yield np.stack([np.count_nonzero(pixels, axis=(1, 2)) for pixels in (found & expected, found | expected)], 1)


@pytest.mark.parametrize("fineness", [1, 4])
@pytest.mark.parametrize("step", STEPS)
def test_warped_polygons_agree_with_warped_bitmaps(stock, step, fineness):
    """A bitmap is rounded to pixels twice, which shows on small objects unless it is first drawn more finely."""
    dataset = stock(RTMDET, 2, {"type": step, "prob": 1}, **INSTANCES)
    shared, joint = np.concatenate(list(overlaps(dataset, fineness))).T
    each, large = shared[joint > 0] / joint[joint > 0], joint[joint > 0] >= 32**2
    print(
        f"\nIoU: {shared.sum() / joint.sum():.3f} over all pixels, {each.mean():.3f} as a mean of {len(each)} instances"
    )
    print(f"IoU from 32 x 32 pixels on: {each[large].mean():.3f} as a mean, {each[large].min():.3f} at worst")
    assert shared.sum() / joint.sum() >= 0.95
    assert each[large].mean() >= 0.95
    if fineness > 1:
        assert each.mean() >= 0.95
