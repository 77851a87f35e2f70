import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmcanon.errors import InputError
from tests import landmarks

A = pytest.importorskip("albumentations")
ours = pytest.importorskip("mmcanon.albumentations")

PICTURE = landmarks.coordinate_picture()
KINDS = [ours.RandomMobius, ours.RandomHomography]


def pipeline(step, seed=0):
    boxes, keypoints = A.BboxParams("pascal_voc", ["classes"]), A.KeypointParams("xyas", ["names"])
    return A.Compose([step], boxes, keypoints, seed=seed, strict=True)


@pytest.mark.parametrize("padding", ["constant", "edge", "reflect"])
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=10)
@given(seed=st.integers(0, 2**31))
def test_every_label_lands_on_its_pixels(kind, padding, seed):
    random = np.random.default_rng(seed)
    box, point, degrees = landmarks.random_box(random), random.uniform((48, 32), (80, 64)), random.uniform(0, 360)
    mask = landmarks.box_mask(box)
    moved = pipeline(kind(padding_mode=padding, p=1), seed)(
        image=PICTURE,
        mask=mask,
        masks=mask[None],
        bboxes=box[None],
        classes=["moth"],
        keypoints=[[*point, degrees, 1]],
        names=["eye"],
    )
    picture = moved["image"]
    assert (set(moved["classes"]), set(moved["names"])) == ({"moth"}, {"eye"})
    landmarks.assert_box_on_its_pixels(picture, box, moved["bboxes"][0])
    if padding != "edge":
        landmarks.assert_mask_on_its_pixels(picture, box, moved["mask"])
    np.testing.assert_array_equal(moved["masks"][0], moved["mask"])
    for x, y, angle, _ in moved["keypoints"]:  # mirrored copies too
        if 2 < x < 125 and 2 < y < 93:
            landmarks.assert_on_its_pixels(picture, point, [x, y])
            ahead = np.array([np.cos(np.radians(angle)), -np.sin(np.radians(angle))])
            back, forth = landmarks.shown_at(picture, np.outer([-1, 1], ahead) + np.array([x, y]))
            assert np.cos(np.arctan2(*((forth - back) * (1, -1))[::-1]) - np.radians(degrees)) > 0.99


def test_angles_run_the_way_that_albumentations_turns_them():
    turned = pipeline(A.Rotate((30, 30), p=1))(
        image=PICTURE, bboxes=[], classes=[], keypoints=[[83.5, 47.5, 0, 1]], names=[0]
    )
    ((x, y, angle, _),) = turned["keypoints"]
    assert angle == pytest.approx(np.degrees(np.arctan2(47.5 - y, x - 63.5)), abs=0.1)


def test_what_leaves_the_frame_is_dropped_with_its_label_and_mirrored_copies_get_theirs():
    labels = {"bboxes": [[122, 44, 128, 52], [4, 40, 20, 56]], "keypoints": [[126, 48, 0, 1], [9, 48, 0, 1]]}
    for padding, expected in (("constant", ["b"]), ("reflect", ["b", "b"])):
        step = ours.RandomMobius(0.3, views="right", padding_mode=padding, p=1)
        moved = pipeline(step)(image=PICTURE, classes=["a", "b"], names=["a", "b"], **labels)
        assert moved["classes"] == moved["names"] == expected


@pytest.mark.parametrize("kind", KINDS)
def test_seeds_saving_and_replay(kind, tmp_path):
    def warped(transform):
        return transform(image=PICTURE)["image"].tobytes()

    step = kind(fill=(1, 2, 3), padding_mode="constant", p=1)
    A.save(A.Compose([step]), tmp_path / "saved.json")
    loaded = A.load(tmp_path / "saved.json").transforms
    assert warped(A.Compose([step], seed=1)) == warped(A.Compose(loaded, seed=1)) != warped(A.Compose([step], seed=2))
    first = A.ReplayCompose([step])(image=PICTURE)
    np.testing.assert_array_equal(A.ReplayCompose.replay(first["replay"], image=PICTURE)["image"], first["image"])
    recorded = first["replay"]["transforms"][0]["params"]
    warp = recorded.get("params", recorded)["warp"]  # AlbumentationsX nests them
    landmarks.assert_on_its_pixels(first["image"], [60, 40], warp.warp_points([60, 40]))


def test_volumes_and_several_images_share_one_warp():
    step, stack = A.Compose([ours.RandomHomography(p=1)], seed=0), np.stack([landmarks.box_mask([9, 9, 90, 70])] * 2)
    moved = step(volume=stack[..., None].astype(np.float32), mask3d=stack)
    assert moved["mask3d"].shape == stack.shape
    assert ((moved["volume"][..., 0] > 0.5) != moved["mask3d"]).mean() < 0.002
    first, second = step(images=np.stack([PICTURE] * 2))["images"]
    assert np.array_equal(first, second)
    assert not np.array_equal(first, PICTURE)


def test_mistakes_are_named():
    with pytest.raises(InputError, match="less than 90"):
        ours.RandomHomography(degrees=90)
    with pytest.raises(InputError, match="between 0 and 1"):
        ours.RandomMobius(p=60)


@pytest.mark.parametrize("padding", ["constant", "reflect"])
def test_min_visibility_drops_what_the_frame_cuts(padding):
    def kept(min_visibility):
        step = ours.RandomMobius(0.3, views="right", padding_mode=padding, p=1)
        moved = A.Compose([step], A.BboxParams("pascal_voc", ["classes"], min_visibility=min_visibility))(
            image=PICTURE, bboxes=[[108, 44, 128, 52], [50, 40, 60, 50], [10, 40, 50, 56]], classes=["cut", "a", "b"]
        )
        assert np.min(moved["bboxes"]) >= 0
        assert np.max(moved["bboxes"]) <= 128
        return moved["classes"]

    assert kept(0) == ["cut", "a", "b"] + ["b"] * (padding == "reflect")
    assert kept(0.9) == ["a", "b"]


def test_a_picture_without_objects_has_no_masks():
    moved = A.Compose([ours.RandomHomography(p=1)])(image=PICTURE, masks=np.zeros((0, *landmarks.SIZE), np.uint8))
    assert moved["masks"].shape == (0, *landmarks.SIZE)
