import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from torchvision.ops import masks_to_boxes
from torchvision.transforms import v2

from mmcanon.errors import InputError
from mmcanon.geometry import Mobius
from mmcanon.vision import RandomBatchMobius, RandomMobius, RandomMobiusResizedCrop

SIZE = (60, 80)
FIXED = {"p": 1, "magnitude": 0.3, "views": "right"}
VIEW = Mobius.view("right", 0.3)
PIXELS = np.random.default_rng(0).integers(1, 256, (*SIZE, 3), np.uint8)
TENSOR = torch.from_numpy(PIXELS).permute(2, 0, 1)
CORNERS = [[74, 26, 80, 34], [2, 20, 22, 40], [35, 20, 55, 40]]  # the first leaves the frame


def detection_sample():
    masks = torch.zeros(3, *SIZE, dtype=torch.uint8)
    for mask, (x1, y1, x2, y2) in zip(masks, CORNERS, strict=True):
        mask[y1:y2, x1:x2] = 1
    boxes = tv_tensors.BoundingBoxes(CORNERS, format="XYXY", canvas_size=SIZE, dtype=torch.float32)
    target = {"boxes": boxes, "masks": tv_tensors.Mask(masks), "labels": torch.tensor([1, 2, 3]), "name": "a"}
    return tv_tensors.Image((masks * target["labels"][:, None, None]).sum(0).float()), target


@pytest.mark.parametrize(
    "image", [TENSOR, TENSOR.contiguous(), tv_tensors.Image(TENSOR), tv_tensors.Video(TENSOR.expand(2, 3, *SIZE))]
)
def test_tensors_come_back_as_their_own_kind(image):
    warped = RandomMobius(**FIXED, fill=(1, 2, 3))(image)
    assert (type(warped), warped.shape, warped.is_contiguous()) == (type(image), image.shape, True)
    np.testing.assert_allclose(
        warped.reshape(-1, 3, *SIZE)[-1].permute(1, 2, 0), VIEW.warp_image(PIXELS, fill=(1, 2, 3)), atol=1
    )


@pytest.mark.parametrize("mode", ["RGB", "L", "LA", "RGBA", "CMYK", "YCbCr", "P", "PA", "1", "I", "F", "I;16"])
@pytest.mark.parametrize("transform", [RandomMobius(**FIXED), RandomMobiusResizedCrop(SIZE, scale=1, **FIXED)])
def test_pil_images_keep_their_mode_and_get_a_black_background(mode, transform):
    image = Image.new("RGB", SIZE[::-1], (200, 180, 160))
    image = image.quantize().convert(mode) if mode[0] == "P" else image.convert("L" if mode == "I;16" else mode)
    image = image.convert(mode, dither=Image.Dither.NONE).point(lambda value: 255) if mode == "1" else image
    image = Image.fromarray(np.full(SIZE, 40_000, np.uint16)) if mode == "I;16" else image
    warped = transform(image)
    assert (warped.mode, warped.size) == (mode, image.size)
    assert warped.getpixel((40, 30)) == pytest.approx(image.getpixel((40, 30)))
    assert warped.convert("RGB").getpixel((0, 0)) == (0, 0, 0)


@pytest.mark.parametrize("mode", ["LA", "RGBA"])
def test_colour_under_transparent_pixels_stays_out_of_the_edges(mode):
    cut_out = Image.new(mode, SIZE[::-1])
    cut_out.paste("white", (25, 20, 55, 40))
    pixels = np.asarray(RandomMobius(**FIXED)(cut_out))
    assert len(np.unique(pixels[..., -1])) > 10
    assert pixels[pixels[..., -1] > 0][:, :-1].min() == 255


def test_a_palette_keeps_its_alpha():
    warped = RandomMobius(**FIXED)(Image.new("RGBA", SIZE[::-1], (255, 0, 0, 100)).quantize()).convert("RGBA")
    assert (warped.getpixel((40, 30)), warped.getpixel((0, 0))[:3]) == ((255, 0, 0, 100), (0, 0, 0))


def test_arrays_and_pil_images_get_the_kernels_pixels():
    np.testing.assert_array_equal(RandomMobius(**FIXED)(PIXELS), VIEW.warp_image(PIXELS))
    np.testing.assert_array_equal(RandomMobius(**FIXED)(Image.fromarray(PIXELS)), VIEW.warp_image(PIXELS))
    assert RandomMobius(**FIXED)(Image.new("RGB", (1, 9))).size == (1, 9)


@pytest.mark.parametrize("transform", [RandomMobius(**FIXED), RandomMobiusResizedCrop(32, **FIXED)])
def test_a_tensor_that_needs_gradients_gets_the_same_picture(transform):
    image = v2.functional.gaussian_blur(TENSOR / 255, 9)
    torch.manual_seed(2)
    expected = transform(image)
    torch.manual_seed(2)
    warped = transform(image.requires_grad_())
    assert warped.requires_grad
    assert (warped - expected).abs().mean() < 0.01


def test_a_lost_instance_is_left_for_torchvision_to_drop():
    image, target = RandomMobius(**FIXED)(*detection_sample())
    assert target["boxes"][0].tolist() == [0, 0, 0, 0]
    _, target = v2.SanitizeBoundingBoxes()(image, target)
    assert (target["labels"].tolist(), len(target["masks"]), target["name"]) == ([2, 3], 2, "a")


@pytest.mark.parametrize("padding", ["constant", "edge", "reflect"])
@pytest.mark.parametrize("crop", [False, True])
def test_boxes_masks_and_labels_stay_with_their_pixels(padding, crop):
    options = {**FIXED, "padding_mode": padding}
    transform = RandomMobiusResizedCrop((70, 90), scale=0.9, **options) if crop else RandomMobius(**options)
    image, target = v2.Compose([transform, v2.SanitizeBoundingBoxes()])(*detection_sample())
    assert target["boxes"].canvas_size == tuple(image.shape[1:])
    assert (target["labels"].tolist().count(2) > 1) == (padding == "reflect")
    assert torch.equal(target["boxes"], masks_to_boxes(target["masks"]) + torch.tensor([0, 0, 1, 1]))
    for mask, label in zip(target["masks"], target["labels"], strict=True):
        assert image[0][mask.bool()].median().item() == pytest.approx(label.item(), abs=0.3)


@pytest.mark.parametrize("box_format", ["XYXY", "XYWH", "CXCYWH"])
def test_boxes_keep_their_format_and_count_from_pixel_edges(box_format):
    image, target = detection_sample()
    _, boxes = RandomMobius(**FIXED)(image, v2.ConvertBoundingBoxFormat(box_format)(target["boxes"]))
    assert boxes.format.value == box_format
    expected = VIEW.warp_boxes(np.subtract(CORNERS[1:], 0.5), SIZE) + 0.5
    np.testing.assert_allclose(v2.ConvertBoundingBoxFormat("XYXY")(boxes)[1:], expected, atol=1e-3)


@pytest.mark.skipif(not hasattr(tv_tensors, "KeyPoints"), reason="needs torchvision 0.23")
@pytest.mark.parametrize("shape", [(2, 2), (1, 2, 2)])
def test_keypoints_move_unclamped_and_are_mirrored_with_their_labels(shape):
    points = torch.tensor([[10.0, 30], [79, 30]])
    sample = TENSOR, tv_tensors.KeyPoints(points.reshape(shape), canvas_size=SIZE), torch.arange(shape[0])
    _, moved, _ = RandomMobius(**FIXED)(sample)
    assert (type(moved), moved.shape) == (tv_tensors.KeyPoints, shape)
    np.testing.assert_allclose(moved.reshape(2, 2), VIEW.warp_points(points, SIZE), atol=1e-4)
    _, moved, rows = RandomMobius(**FIXED, padding_mode="reflect")(sample)
    assert rows[shape[0] :].tolist() == [0] * (len(moved) - shape[0]) != []


@pytest.mark.parametrize(("padding", "corner"), [("constant", 255), ("edge", 255), ("reflect", 4)])
def test_a_segmentation_map_is_marked_where_the_picture_ends(padding, corner):
    _, mask = RandomMobius(**FIXED, padding_mode=padding, mask_fill=255)(TENSOR, tv_tensors.Mask(torch.full(SIZE, 4)))
    assert (type(mask), mask[0, 0], mask[30, 40]) == (tv_tensors.Mask, corner, 4)


def test_a_segmentation_map_beside_a_single_box_is_not_its_mask():
    classes = np.ones(SIZE, np.uint8)
    classes[20:40, 35:55] = 5
    box = tv_tensors.BoundingBoxes(CORNERS[2:], format="XYXY", canvas_size=SIZE, dtype=torch.float32)
    _, box, mask = RandomMobius(**FIXED, mask_fill=255)(TENSOR, box, tv_tensors.Mask(Image.fromarray(classes)))
    np.testing.assert_allclose(box, VIEW.warp_boxes(np.subtract(CORNERS[2:], 0.5), SIZE) + 0.5, atol=1e-3)
    np.testing.assert_array_equal(mask[0], VIEW.warp_mask(classes, fill=255))


@pytest.mark.skipif(not hasattr(tv_tensors, "KeyPoints"), reason="needs torchvision 0.23")
def test_masks_are_mirrored_with_their_keypoints_when_there_are_no_boxes():
    image, target = detection_sample()
    target["keypoints"] = tv_tensors.KeyPoints(target.pop("boxes").reshape(3, 2, 2).mean(1, True), canvas_size=SIZE)
    _, target = RandomMobius(**FIXED, padding_mode="reflect")(image, target)
    assert len(target["masks"]) == len(target["keypoints"]) == len(target["labels"]) > 3


@pytest.mark.parametrize("sample", [(PIXELS, PIXELS[..., 0]), (TENSOR, TENSOR[0]), (tv_tensors.Image(TENSOR), TENSOR)])
def test_an_unmarked_mask_or_second_picture_is_refused_whatever_the_draw(sample):
    with pytest.raises(InputError, match="would not move"):
        RandomMobius(p=0)(*sample)


def test_a_sample_without_instances():
    boxes = tv_tensors.BoundingBoxes(torch.zeros(0, 4), format="XYXY", canvas_size=SIZE)
    sample = TENSOR, boxes, tv_tensors.Mask(torch.zeros(0, *SIZE)), torch.zeros(0)
    _, *targets = RandomMobiusResizedCrop(16, p=1, padding_mode="reflect")(sample)
    assert [tuple(target.shape) for target in targets] == [(0, 4), (0, 16, 16), (0,)]


def test_an_undistorted_crop_has_no_dark_rim():
    assert (RandomMobiusResizedCrop(200, scale=1, p=0)(np.full((*SIZE, 3), 99, np.uint8)) == 99).all()


def test_a_seed_repeats_its_draws_while_workers_and_epochs_differ():
    transform = pickle.loads(pickle.dumps(RandomMobius(p=1)))

    def two_epochs():
        torch.manual_seed(5)
        loader = DataLoader([TENSOR] * 2, batch_size=None, num_workers=2, collate_fn=transform)
        return [image.numpy().tobytes() for _ in range(2) for image in loader]

    images = two_epochs()
    assert len(set(images)) == 4
    assert two_epochs() == images


def test_mistakes_are_named():
    with pytest.raises(InputError, match="padding_mode"):
        RandomMobius(padding_mode="mirror")
    with pytest.raises(InputError, match="found str"):
        RandomMobius()("photo.jpg")
    with pytest.raises(InputError, match="one size"):
        RandomMobius(p=1)(Image.new("L", (4, 4)), tv_tensors.Image(TENSOR))


@pytest.mark.parametrize("kind", [RandomMobius, RandomBatchMobius])
@pytest.mark.parametrize("fill", [None, "black", (), {tv_tensors.Image: 0}])
def test_a_fill_that_is_no_number_is_refused_at_once(kind, fill):
    with pytest.raises(InputError, match="fill must be a number"):
        kind(fill=fill)
