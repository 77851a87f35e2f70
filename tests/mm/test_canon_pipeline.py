import numpy as np
import pytest
from mmengine.dataset import Compose
from mmengine.registry import init_default_scope

from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from mmcanon.mm.transforms import CircularMask, RandomSquareResize, SquareResize, advice_on, with_pose_step

MASK = {"type": "mmcanon.CircularMask"}
TURNING_RESIZE = {"type": "mmcanon.RandomSquareResize", "size": 8, "degrees": 90}
RAND_AUGMENT = {"type": "RandAugment", "policies": "timm_increasing", "num_policies": 2, "magnitude_level": 9}


def built(*steps):
    init_default_scope("mmpretrain")
    return Compose(list(steps)).transforms


def dot(size, x, y, sigma=3):
    rows, columns = np.indices(size)
    return (255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 2 / sigma**2))[..., None].repeat(3, 2).astype("f4")


def centre_of(image):
    rows, columns = np.indices(image.shape[:2])
    return np.array([(columns * image[..., 0]).sum(), (rows * image[..., 0]).sum()]) / image[..., 0].sum()


@pytest.mark.parametrize("resize", [{"type": "mmcanon.SquareResize", "size": 50}, {"type": "Resize", "scale": 50}])
def test_a_pose_composes_with_a_later_flip_and_crop(resize):
    steps = built(resize, {"type": "RandomFlip", "prob": 1.0}, {"type": "CenterCrop", "crop_size": 40})
    # 20 px right of the centre; turned by 60 degrees, halved, mirrored, and seen from a 40 px crop.
    pipeline = Compose(with_pose_step(steps, lambda results: Pose.from_degrees(60)))
    image = pipeline({"img": dot((100, 100), 69.5, 49.5)})["img"]
    np.testing.assert_allclose(centre_of(image), [19.5 - 5, 19.5 - 5 * 3**0.5], atol=0.05)


def test_pose_and_resize_are_one_resampling():
    image, pose = np.random.default_rng(0).integers(0, 256, (40, 60, 3), dtype=np.uint8), Pose.from_degrees(25)
    result = Compose(with_pose_step([SquareResize(16)], lambda results: pose))({"img": image})
    assert np.array_equal(result["img"], Pose.from_degrees(25, 0.4).as_warp((40, 60), (16, 16)).warp_image(image))
    assert result.keys() == {"img", "img_shape", "warp"}


def test_a_wide_image_keeps_its_angles():
    image = SquareResize(50)({"img": dot((100, 300), 149.5 + 20, 49.5 + 20)})["img"]
    np.testing.assert_allclose(centre_of(image), [34.5, 34.5], atol=0.05)


@pytest.mark.parametrize("size", [(90, 120), (121, 64), (32, 32), (31, 40), (8, 9)])
def test_a_masked_image_does_not_show_how_it_was_turned(size):
    def masked(degrees):
        steps = with_pose_step([SquareResize(32), CircularMask()], lambda results: Pose.from_degrees(degrees))
        return Compose(steps)({"img": np.full((*size, 3), 200, np.uint8)})["img"].astype(int)

    assert masked(0)[0, 0].tolist() == [0, 0, 0]
    assert masked(0)[16, 16].tolist() == [200, 200, 200]
    assert np.abs(masked(37) - masked(0)).max() <= 2


def test_random_zoom_and_shift_stay_in_range_and_follow_the_global_seed():
    def centres(step):
        np.random.seed(0)
        return np.array([centre_of(step({"img": dot((64, 64), 41.5, 31.5)})["img"]) for _ in range(50)]) - 31.5

    zoomed = centres(RandomSquareResize(64, zoom=(1, 1.5)))
    assert 9.99 < zoomed[:, 0].min() < 10.5 < 14.5 < zoomed[:, 0].max() < 15.01
    assert 5 < np.abs(centres(RandomSquareResize(64, shift=0.1))[:, 1]).max() < 6.41
    assert np.array_equal(zoomed, centres(RandomSquareResize(64, zoom=(1, 1.5))))


@pytest.mark.parametrize("options", [{"size": (8, 8)}, {"zoom": (2, 1)}, {"shift": 3}, {"padding_mode": "wrap"}])
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        RandomSquareResize(**{"size": 8, **options})


@pytest.mark.parametrize(
    ("step", "name", "harm"),
    [
        ({"type": "Rotate", "angle": 30}, "Rotate", "turns"),
        (RAND_AUGMENT, "RandAugment", "turns"),
        ({"type": "AutoAugment", "policies": "imagenet"}, "AutoAugment", "turns"),
        ({"type": "RandomApply", "transforms": [{"type": "Rotate", "angle": 30}]}, "RandomApply", "turns"),
        ({"type": "torchvision/RandomRotation", "degrees": 30}, "RandomRotation", "turns"),
        ({"type": "torchvision/RandAugment"}, "RandAugment", "turns"),
        ({"type": "mmcanon.RandomSquareResize", "size": 8, "degrees": 0.5}, "RandomSquareResize", "turns"),
        ({"type": "RandomFlip", "prob": 0.5, "direction": "vertical"}, "RandomFlip", "flips"),
        ({"type": "RandomFlip", "prob": 0.5, "direction": ["horizontal", "diagonal"]}, "RandomFlip", "flips"),
        ({"type": "torchvision/RandomVerticalFlip"}, "RandomVerticalFlip", "flips"),
        ({"type": "RandomApply", "transforms": [TURNING_RESIZE]}, "RandomApply", "turns"),
        ({"type": "RandomApply", "transforms": [{"type": "torchvision/RandAugment"}]}, "RandomApply", "turns"),
        ({"type": "torchvision/RandomPerspective"}, "RandomPerspective", "turns"),
        ({"type": "RandomResize", "scale": [(8, 8), (9, 9)]}, "RandomResize", "squashes"),
        ({"type": "RandomChoiceResize", "scales": [(8, 8)]}, "RandomChoiceResize", "squashes"),
        ({"type": "Resize", "scale": (8, 8)}, "Resize", "squashes"),
        ({"type": "torchvision/Resize", "size": (8, 8)}, "Resize", "squashes"),
        ({"type": "RandomResizedCrop", "scale": 8}, "RandomResizedCrop", "squashes"),
        ({"type": "EfficientNetRandomCrop", "scale": 8}, "EfficientNetRandomCrop", "squashes"),
        ({"type": "torchvision/RandomResizedCrop", "size": 8}, "RandomResizedCrop", "squashes"),
    ],
)
def test_a_step_that_fights_the_prior_is_named(step, name, harm):
    (advice,) = advice_on(built(step, MASK))
    assert advice.startswith(f"{name} fights the pose prior: it {harm}")


def test_harmless_steps_get_no_advice():
    steps = built(
        {"type": "mmcanon.RandomSquareResize", "size": 8, "zoom": (1, 2)},
        {"type": "RandomResizedCrop", "scale": 8, "aspect_ratio_range": (1, 1)},
        {"type": "ResizeEdge", "scale": 8},
        {"type": "RandomResize", "scale": [(8, 8), (9, 9)], "keep_ratio": True},
        {"type": "Resize", "scale": (8, 8), "keep_ratio": True},
        {"type": "RandomFlip", "prob": 0.5},
        MASK,
        {"type": "PackInputs"},
    )
    assert advice_on(steps) == []


def test_a_missing_or_early_mask_is_named():
    assert "Add mmcanon.CircularMask" in advice_on([])[0]
    assert "RandomCrop moves the CircularMask" in advice_on(built(MASK, {"type": "RandomCrop", "crop_size": 8}))[0]
