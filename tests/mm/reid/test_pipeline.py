import numpy as np
import pytest
import torch
from mmcv.transforms import Compose
from mmengine.dataset import default_collate
from mmengine.registry import DefaultScope

from mmcanon.errors import InputError
from mmcanon.mm.config import load_config
from mmcanon.mm.reid import PairPreprocessor
from mmcanon.mm.transforms import Letterbox, RandomShift

KEYPOINTS = np.array([[[20.0, 40, 2], [41, 85, 2]]])


@pytest.mark.parametrize(
    ("shape", "size", "rows", "columns"),
    [
        ((128, 64, 3), 224, (0, 224), (56, 168)),
        ((30, 300), (20, 10), (9, 10), (0, 10)),
        ((1, 500, 3), 8, (3, 4), (0, 8)),
    ],
)
def test_letterbox_centres_the_whole_picture_with_a_clean_rim(shape, size, rows, columns):
    framed = Letterbox(size)({"img": np.full(shape, 200, np.uint8)})["img"]
    expected = np.zeros((*np.broadcast_to(size, 2), *shape[2:]), np.uint8)
    expected[slice(*rows), slice(*columns)] = 200
    np.testing.assert_array_equal(framed, expected, strict=True)


def test_letterbox_refuses_other_sizes():
    with pytest.raises(InputError, match="size"):
        Letterbox((1, 2, 3))


def test_a_shift_is_a_crop_from_the_padded_picture():
    image = np.arange(1, 201, dtype=np.uint8).reshape(20, 10)
    padded = np.pad(image, 1)
    crops = {padded[top : top + 20, left : left + 10].tobytes() for top in range(3) for left in range(3)}
    np.random.seed(0)
    seen = {RandomShift(0.05)({"img": image})["img"].tobytes() for _ in range(80)}
    assert seen == crops


def dotted_batch(count, prob):
    """Copies of one picture, with a spot at each keypoint in a channel of its own, through a shipped pipeline."""
    steps = load_config("reid/vit_l14_deepsportradar_mpd").train_dataloader.dataset.pipeline[1:]
    steps[0]["prob"], steps[1]["size"] = prob, 96
    y, x = np.mgrid[:128, :64]
    spots = [255 * np.exp(-((x - at[0]) ** 2 + (y - at[1]) ** 2) / 6) for at in KEYPOINTS[0]]
    image = np.dstack([*spots, 0 * x]).round().astype(np.uint8)
    np.random.seed(0)
    with DefaultScope.overwrite_default_scope("mmpretrain"):
        pipeline = Compose(steps)
    return default_collate([pipeline({"img": image, "gt_keypoints": KEYPOINTS.copy()}) for _ in range(count)])


def test_each_image_of_a_pair_has_its_own_distortion_and_its_keypoints_follow():
    batch = PairPreprocessor()(dotted_batch(16, prob=1), training=True)
    assert not any(map(torch.equal, batch["inputs"][0::2], batch["inputs"][1::2]))
    y, x = np.mgrid[:96, :96]
    for image, sample in zip(batch["inputs"].numpy(), batch["data_samples"], strict=True):
        centres = [[np.average(x, weights=spot), np.average(y, weights=spot), 2] for spot in image[:2]]
        np.testing.assert_allclose(sample.gt_keypoints[0], centres, atol=0.5)


def test_a_pair_shares_its_flip_and_testing_has_none():
    plain = PairPreprocessor()(dotted_batch(16, prob=0))["inputs"]
    assert (plain == plain[0]).all()
    trained = PairPreprocessor()(dotted_batch(16, prob=0), training=True)["inputs"]
    assert torch.equal(trained[0::2], trained[1::2])
    flipped, kept = (sum(torch.equal(image, way) for image in trained) for way in (plain[0].flip(-1), plain[0]))
    assert flipped + kept == 16
    assert 0 < flipped < 16


def test_a_flip_swaps_left_and_right_keypoints():
    batch = dotted_batch(2, prob=0)
    before = batch["data_samples"][0].gt_keypoints
    batch["data_samples"][0].flip_indices = [1, 0]
    after = PairPreprocessor(flip_prob=1)(batch, training=True)["data_samples"][0].gt_keypoints
    np.testing.assert_allclose(after, before[:, ::-1] * [-1, 1, 1] + [95, 0, 0])
