import numpy as np
import pytest
from mmengine.registry import TRANSFORMS
from scipy.ndimage import map_coordinates

from mmcanon.errors import InputError
from mmcanon.geometry import crowd_mobius

SIZE = 90, 120
HEADS = np.random.default_rng(0).uniform(6, 83, (40, 2))


def step(name, **options):
    return TRANSFORMS.build({"type": f"mmcanon.{name}", **options})


def ramps():
    """Each pixel holds its own x and y, so the value under a moved head says where that came from."""
    ys, xs = np.indices(SIZE, np.float32)
    return {"img": np.dstack([xs, ys, xs]), "gt_points": HEADS.copy()}


def origins(image, points):
    return np.stack([map_coordinates(image[..., axis], points.T[::-1], order=1) for axis in (0, 1)], axis=1)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("CrowdScale", {"factor": 0.5}),
        ("CrowdScale", {"factor": (1.1, 1.7)}),
        ("CrowdScale", {"max_side": 77}),
        ("CrowdFlip", {"prob": 1}),
    ],
)
def test_points_stay_on_their_pixels(name, options):
    np.random.seed(0)
    results = step(name, **options)(ramps())
    assert not np.allclose(results["gt_points"], HEADS)
    np.testing.assert_allclose(origins(results["img"], results["gt_points"]), HEADS, atol=0.05)


def test_crops_hold_exactly_the_heads_that_they_show():
    np.random.seed(0)
    results = step("CrowdCrops", size=48, count=12, scale=(0.7, 1.3), flip=0.5)(ramps())
    assert {bool(crop[9, 9, 0] < crop[9, 30, 0]) for crop in results["img"]} == {False, True}
    for crop, points in zip(results["img"], results["gt_points"], strict=True):
        assert crop.shape == (48, 48, 3)
        assert ((points >= -0.5) & (points < 47.5)).all()
        found = origins(crop, points[((points > 1) & (points < 46)).all(axis=1)])
        distances = np.linalg.norm(found[:, None] - HEADS, axis=2)
        assert distances.min(axis=1).max(initial=0) < 0.05
        low, high = np.sort([crop[3, 3, :2], crop[-4, -4, :2]], axis=0)
        assert set(np.flatnonzero(((low < HEADS) & (high > HEADS)).all(axis=1))) <= set(distances.argmin(axis=1))


@pytest.mark.parametrize("head", [(0, 0), (119, 89), (60.4, 7.6)])
def test_a_crop_near_a_head_holds_it_at_a_random_place(head):
    np.random.seed(0)
    crops = step("CrowdCrops", size=16, count=50, scale=(0.7, 1.3), flip=0.5, near_heads=1)
    results = crops({"img": np.ones(SIZE, np.uint8), "gt_points": np.array([head], float)})
    assert [len(points) for points in results["gt_points"]] == [1] * 50
    assert np.ptp(np.concatenate(results["gt_points"])[:, 0]) > 12
    assert np.all(results["img"])


def test_crops_near_heads_take_an_image_without_any():
    results = step("CrowdCrops", size=16, near_heads=1)({"img": np.ones(SIZE, np.uint8), "gt_points": np.zeros((0, 2))})
    assert [crop.shape for crop in results["img"]] == [(16, 16)] * 4


def test_some_crops_lose_their_colour_and_the_image_keeps_its_own():
    np.random.seed(0)
    red = np.full((*SIZE, 3), (0, 0, 200), np.uint8)
    crops = step("CrowdCrops", size=16, count=40, grey=0.5)({"img": red, "gt_points": np.zeros((0, 2))})["img"]
    assert {tuple(crop[8, 8]) for crop in crops} == {(0, 0, 200), (60, 60, 60)}
    assert (red == (0, 0, 200)).all()


def test_a_small_grey_image_is_padded_and_packed_and_outside_points_go():
    results = {"img": np.full((10, 20), 7, np.uint8), "gt_points": np.array([[3.0, 4], [25, 4]])}
    packed = step("PackCrowdInputs")(step("CrowdCrops", size=32, count=2)(results))
    assert [(tuple(crop.shape), crop.sum().item()) for crop in packed["inputs"]] == [((3, 32, 32), 4200)] * 2
    assert [sample.gt_points.tolist() for sample in packed["data_samples"]] == [[[3, 4]]] * 2


def test_scaling_keeps_outside_points_and_notes_the_whole_factor():
    results = {"img": np.zeros(SIZE, np.uint8), "gt_points": np.array([[-20.5, 4.5]])}
    results = step("CrowdScale", max_side=20)(step("CrowdScale", factor=0.5)(results))
    assert results["scale_factor"] == pytest.approx((1 / 6, 1 / 6))
    np.testing.assert_allclose(results["gt_points"], [[-20 / 6 - 0.5, 5 / 6 - 0.5]])


@pytest.mark.parametrize("auto_crowd", [False, True])
def test_the_steps_and_the_plain_function_agree(auto_crowd):
    np.random.seed(0)
    image, heads = crowd_mobius(ramps()["img"], HEADS, p=1, auto_crowd=auto_crowd)
    general = step("RandomMobius", prob=1, magnitude=(0.2, 0.6), padding_mode="reflect" if auto_crowd else "constant")
    for transform in (step("CrowdMobius", prob=1, auto_crowd=auto_crowd), general):
        np.random.seed(0)
        results = transform(ramps())
        assert np.array_equal(results["img"], image)
        assert np.array_equal(results["gt_points"], heads)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("CrowdScale", {"factor": 0}),
        ("CrowdScale", {"max_side": 0}),
        ("CrowdFlip", {"prob": 2}),
        ("CrowdCrops", {"count": 0}),
        ("CrowdCrops", {"near_heads": 50}),
        ("CrowdCrops", {"size": (4, 4)}),
        ("CrowdMobius", {"magnitude": 1}),
    ],
)
def test_bad_options_are_refused_at_construction(name, options):
    with pytest.raises(InputError):
        step(name, **options)
