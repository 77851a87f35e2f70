import copy
import inspect
import pickle
import random

import numpy as np
import pytest
import torch
from lightly import transforms as stock
from lightly.data import LightlyDataset
from lightly.transforms.multi_view_transform import MultiViewTransform
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from torchvision.transforms import v2

from mmcanon.errors import InputError
from mmcanon.geometry import Mobius, Warp
from mmcanon.ssl import MobiusDINOTransform, MobiusSimCLRTransform, with_mobius

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (66, 80, 3), dtype=np.uint8))
WHITE = Image.new("RGB", (60, 45), "white")
PAIRS = [(MobiusSimCLRTransform, stock.SimCLRTransform), (MobiusDINOTransform, stock.DINOTransform)]
ONE_BY_ONE = "BYOL DenseCL FastSiam MoCoV1 MoCoV2 MSN PIRL SimCLR SimSiam SMoG SwaV TiCo VICReg WMSE"
AT_ONCE = "DINO MAE VICRegL"
PLAIN_COLOURS = {"cj_prob": 0, "random_gray_scale": 0, "hf_prob": 0, "gaussian_blur": 0, "normalize": None}


def seeded(transform, seed=0, image=PHOTO):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    return transform(image)


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.fixture
def warps(monkeypatch):
    """Every resampling by a `Warp`, which still happens."""
    seen, warp_image = [], Warp.warp_image
    monkeypatch.setattr(Warp, "warp_image", lambda *args, **kw: seen.append(args[0]) or warp_image(*args, **kw))
    return seen


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_at_probability_zero_the_views_are_lightlys_with_any_of_its_arguments(ours, theirs):
    arguments = {name: parameter.default for name, parameter in inspect.signature(theirs).parameters.items()}
    del arguments[next(iter(arguments))]  # the size, which goes by position
    arguments |= {"cj_strength": 0.3, "vf_prob": 0.5}
    transform = ours(32, **arguments, mobius_prob=0)
    assert isinstance(transform, theirs)
    for seed in range(4):
        assert_same(seeded(transform, seed), seeded(theirs(32, **arguments), seed))


@pytest.mark.parametrize("name", [*ONE_BY_ONE.split(), *AT_ONCE.split()])
def test_with_mobius_warps_once_and_leaves_the_original_alone(name, warps):
    original = getattr(stock, f"{name}Transform")()
    before = seeded(original)
    assert_same(seeded(with_mobius(original, p=0)), before)
    assert not warps
    views = seeded(with_mobius(original, p=1))
    assert [view.shape for view in views] == [view.shape for view in before]
    assert len(warps) == (1 if name in AT_ONCE.split() else len(views))
    assert_same(seeded(original), before)


@pytest.mark.parametrize(("kind", "each", "share"), [(MobiusSimCLRTransform, 2, 0.8), (MobiusDINOTransform, 1, 0.4)])
def test_how_often_the_warp_happens(kind, each, share, warps):
    kind(8, mobius_prob=1)(PHOTO)
    assert len(warps) == each
    warps.clear()
    transform = kind(8) if each == 2 else kind(8, n_local_views=0)
    for _ in range(800):
        transform(PHOTO)
    assert len(warps) / (800 * each) == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize("shared", [None, True, False])
@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_a_second_distortion_takes_the_place_of_the_first(ours, theirs, shared):
    expected = seeded(with_mobius(theirs(16), p=1, shared=shared, d=0.8))
    for first in (ours(16, mobius_prob=1), with_mobius(theirs(16), p=1)):
        before = seeded(first)
        assert_same(seeded(with_mobius(first, p=1, shared=shared, d=0.8)), expected)
        assert_same(seeded(first), before)


def test_simclrs_views_are_distorted_independently(warps):
    MobiusSimCLRTransform(16, min_scale=1, mobius_prob=1)(PHOTO)
    assert np.abs(warps[0].source_coords() - warps[1].source_coords()).max() > 0.1


def test_a_fused_view_shows_what_warping_and_then_cropping_would():
    ramps = np.dstack([*np.meshgrid(np.arange(0, 256, 4), np.arange(0, 256, 4)), np.full((64, 64), 90)]).astype("uint8")
    fixed = {"mobius_views": "left", "mobius_magnitude": 0.3, "mobius_padding_mode": "edge"}
    transform = MobiusSimCLRTransform(32, min_scale=1, mobius_prob=1, **fixed, **PLAIN_COLOURS)
    warped = Image.fromarray(Mobius.view("left", 0.3).warp_image(ramps, "edge"))
    expected = stock.SimCLRTransform(32, min_scale=1, **PLAIN_COLOURS)(warped)
    torch.testing.assert_close(transform(Image.fromarray(ramps)), expected, rtol=0, atol=4 / 255)


@pytest.mark.parametrize(("padding_mode", "darkest"), [("constant", -0.485 / 0.229), ("edge", 0.515 / 0.229)])
def test_the_background_is_black_before_normalisation_or_the_edge(padding_mode, darkest):
    options = {"mobius_prob": 1, "mobius_padding_mode": padding_mode, "cj_prob": 0}
    simclr = MobiusSimCLRTransform(32, min_scale=0.9, gaussian_blur=0, **options)
    dino = MobiusDINOTransform(32, (0.9, 1), n_local_views=0, gaussian_blur=(0, 0, 0), solarization_prob=0, **options)
    for view in simclr(WHITE) + dino(WHITE):
        assert view[0].min().item() == pytest.approx(darkest, abs=0.02)


def test_a_users_own_view_is_called_as_it_is():
    class Inverted(stock.simclr_transform.SimCLRViewTransform):
        def __call__(self, image):
            return -super().__call__(image)

    transform = MultiViewTransform([Inverted(8, **PLAIN_COLOURS), v2.PILToTensor()])
    inverted, whole = with_mobius(transform, p=1, padding_mode="edge")(WHITE)
    assert inverted.unique().tolist() == [-1]
    assert whole.shape == (3, 45, 60)


def test_detcons_mask_moves_with_the_image():
    image = tv_tensors.Image(torch.full((3, 48, 48), 255, dtype=torch.uint8))
    mask = tv_tensors.Mask(torch.ones(1, 48, 48, dtype=torch.uint8))
    detcon = stock.DetConSTransform(input_size=48, min_scale=1, cj_prob=0, gaussian_blur_t1=0)
    for view, view_mask in with_mobius(detcon, p=1)(image, mask):
        assert view_mask.float().mean() < 0.95
        assert ((view[0] > 0) == view_mask[0].bool()).float().mean() > 0.98


def test_transforms_pickle_and_work_in_spawned_workers(specimens):
    transforms = [MobiusSimCLRTransform(16), MobiusDINOTransform(16, local_crop_size=8, mobius_prob=1)]
    transforms += [with_mobius(stock.SwaVTransform((16, 8))), with_mobius(stock.MAETransform(16), p=1)]
    for transform in transforms:
        assert_same(seeded(pickle.loads(pickle.dumps(transform))), seeded(transform))
        assert_same(seeded(copy.deepcopy(transform)), seeded(transform))
    dataset = LightlyDataset(str(specimens / "val"), transform=MultiViewTransform(transforms))
    loader = DataLoader(dataset, 6, num_workers=1, multiprocessing_context="spawn", persistent_workers=True)
    first, second = (next(iter(loader))[0] for _ in range(2))
    assert [len(views) for views in first] == [2, 8, 8, 1]
    assert not any(torch.equal(one[0], other[0]) for one, other in zip(first, second, strict=True))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: MobiusSimCLRTransform(mobius_prob=8), "between 0 and 1"),
        (lambda: MobiusDINOTransform(mobius_magnitude=(0.2, 1.5)), "pole"),
        (lambda: MobiusSimCLRTransform(mobius_prob=0, mobius_padding_mode="wrap"), "wrap"),
        (lambda: with_mobius(stock.BYOLTransform), "takes a transform"),
        (lambda: with_mobius(stock.VICRegLTransform(), shared=False), "one by one"),
    ],
)
def test_mistakes_are_named_at_construction(build, message):
    with pytest.raises(InputError, match=message):
        build()
