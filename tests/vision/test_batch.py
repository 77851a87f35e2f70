import numpy as np
import pytest
import torch

from mmcanon.errors import InputError
from mmcanon.geometry import Mobius
from mmcanon.vision import RandomBatchMobius, RandomMobius, warp_batch

PADDINGS = ["constant", "edge", "reflect"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]
MAPS = [Mobius(c=0.3), Mobius(), Mobius(c=-0.5j, d=0.75), Mobius(a=1 + 0.2j, b=0.1 - 0.2j, c=0.1 + 0.2j, d=0.9 - 0.1j)]


def warp_by(maps, images, **options):
    return warp_batch(images, **{name: [getattr(mobius, name) for mobius in maps] for name in "abcd"}, **options)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("size", [(31, 50), (64, 20)])
def test_the_batch_agrees_with_the_array_path(size, padding, device):
    images, fill = torch.rand(4, 3, *size), (0.1, 0.5, 0.9)
    warped = warp_by(MAPS, images.to(device), padding_mode=padding, fill=fill).cpu()
    for mobius, image, result in zip(MAPS, images, warped, strict=True):
        expected = mobius.warp_image(image.permute(1, 2, 0).numpy(), padding, fill)
        np.testing.assert_allclose(result.permute(1, 2, 0), expected, atol=0.03)  # OpenCV 4: 1/32 px steps
    assert torch.equal(warped[1], images[1])


@pytest.mark.parametrize("padding", PADDINGS)
def test_a_blob_lands_on_its_warped_point(padding):
    size, point = (90, 140), (80.3, 41.6)
    y, x = np.indices(size)
    blob = torch.from_numpy(np.exp(-((x - point[0]) ** 2 + (y - point[1]) ** 2) / 4))
    for mobius, image in zip(MAPS, warp_by(MAPS, blob.expand(4, 1, *size), padding_mode=padding), strict=True):
        expected = mobius.warp_points([point], size)[0]
        weights = image[0].numpy() * (np.hypot(x - expected[0], y - expected[1]) < 10)
        assert np.linalg.norm([np.average(x, weights=weights), np.average(y, weights=weights)] - expected) < 0.1


def test_nothing_is_left_behind_on_the_cpu():
    assert warp_batch(torch.empty(3, 3, 8, 8, device="meta"), [0, 0.2, 0.3j], fill=1).is_meta


def test_the_compiled_read_is_one_graph_and_agrees_with_the_plain_one():
    images = torch.rand(4, 3, 16, 24)
    with torch.compiler.set_stance(force_backend="aot_eager"):  # the real back end takes too long to start
        torch.testing.assert_close(warp_by(MAPS, images, compiled=True), warp_by(MAPS, images))


def test_gradients_reach_the_images_and_c():
    images = torch.rand(2, 1, 4, 6, dtype=torch.float64, requires_grad=True)
    c = torch.tensor([0.2137 + 0.0311j, 0.0173 - 0.1291j], dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(lambda images, c: warp_batch(images, c, d=0.93, fill=0.5), (images, c))
    assert torch.autograd.gradcheck(lambda images: warp_batch(images, [0, 0.3]), (images,))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.float16, torch.bfloat16, torch.float64])
def test_the_type_is_kept_and_autocast_does_not_coarsen_the_grid(dtype):
    images = torch.randint(0, 256, (2, 3, 40, 300)).to(dtype)
    with torch.autocast("cpu"):
        warped = warp_batch(images, [0, 0.3])
    assert warped.dtype == dtype
    torch.testing.assert_close(warped.float(), warp_batch(images.float(), [0, 0.3]), atol=0.51, rtol=0)


def test_the_module_draws_for_each_image_as_the_single_transform_does_and_rests_in_eval_mode():
    images, module = torch.rand(12, 3, 16, 24), RandomBatchMobius(d=0.75)
    torch.manual_seed(1)
    together = module(images)
    torch.manual_seed(1)
    torch.testing.assert_close(together, torch.stack([RandomMobius(d=0.75)(one) for one in images]), atol=0.03, rtol=0)
    assert 0 < (together == images).flatten(1).all(dim=1).sum() < 12
    assert module(images[:0]).shape == (0, 3, 16, 24)
    assert module.eval()(images) is images


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"c": [0.1, 0.2, 0.3]}, "3 values for 2 images"),
        ({"c": [0.1, 1.5j]}, "image 1 has its pole in the frame"),
        ({"c": 0, "d": 0}, "singular"),
        ({"c": float("nan")}, "not finite"),
        ({"c": 0.1, "padding_mode": "zeros"}, "padding_mode"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        warp_batch(torch.zeros(2, 3, 4, 4), **options)
