"""What is declared to lie in the image turns with it, and what is not declared is refused."""

import re
from collections import UserDict, namedtuple
from dataclasses import dataclass

import pytest
import torch
from torch.nn import functional as F
from torchvision.ops import box_convert

from mmcanon.canon.wrapper._turn import Turn
from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from tests.landmark_models import Calls, GreenDetector, green_box, spotted, turned, wrapped

DETECTIONS = [{"boxes": "xyxy", "labels": "plain", "masks": "map", "keypoints": "xy"}]
Pair = namedtuple("Pair", "scores heat")


@dataclass
class Found:
    scores: torch.Tensor
    heat: torch.Tensor


def mixed():
    """Every quarter turn, in one oblong batch."""
    level, tall = spotted(64, 96), spotted(96, 64, seed=1)
    return torch.stack([turned(tall, 90), level, turned(level, 180), turned(tall, 270)])


def boxes(images, form="xyxy"):
    return box_convert(torch.stack([green_box(image) for image in images]), "xyxy", form)[:, None]


def shares(images, values):
    return values / torch.tensor(images.shape[:1:-1] * 2)[: values.shape[-1]]


# What each of these finds does not depend on which way is up, so wrapping it must change nothing.
FINDERS = {
    "plain": lambda images: images.amax(dim=(2, 3))[:, None],
    "map": lambda images: F.max_pool2d(images, 4)[:, 1],
    "channels-last map": lambda images: images.permute(0, 2, 3, 1) > 0.5,
    "xy": lambda images: boxes(images, "cxcywh")[..., :2],
    "xy indices": lambda images: (images[:, 2] == images[:, 2].amax((1, 2), keepdim=True)).nonzero()[:, [2, 1]],
    "xyxy": lambda images: F.pad(boxes(images), (0, 2), value=0.7),
    "xywh": lambda images: boxes(images, "xywh"),
    "cxcywh": lambda images: boxes(images, "cxcywh"),
    "relative xy": lambda images: shares(images, boxes(images, "cxcywh")[..., :2]),
    "relative xyxy": lambda images: shares(images, boxes(images)),
    "relative xywh": lambda images: shares(images, boxes(images, "xywh")),
    "relative cxcywh": lambda images: shares(images, boxes(images, "cxcywh")),
}


@pytest.mark.parametrize("kind", FINDERS)
def test_each_kind_goes_to_the_upright_frame_and_comes_back(kind):
    find, tolerance = FINDERS[kind], {"atol": 1e-6 if "relative" in kind else 0, "rtol": 0}

    def check(images, target):
        torch.testing.assert_close(target, find(images), **tolerance)
        return find(images)

    model = wrapped(Calls(check), inputs={"target": kind}, outputs=kind)
    for images in (mixed(), mixed()[..., 16:80]):
        torch.testing.assert_close(model(images, find(images)), find(images), **tolerance)


@pytest.mark.parametrize("kind", [kind for kind in FINDERS if "xy" in kind or "cx" in kind] + ["cxcywhr"])
def test_coordinates_in_an_upright_image_keep_every_bit(kind):
    values = 200 * torch.randn(1, 9, 3 if kind.endswith(("indices", " xy")) or kind == "xy" else 5)
    assert torch.equal(wrapped(Calls(lambda images: values), outputs=kind)(spotted()[None]), values)


@pytest.mark.parametrize("as_list", [True, False])
def test_a_list_with_an_item_for_each_image(as_list):
    found = wrapped(GreenDetector(), outputs=DETECTIONS)(list(mixed()) if as_list else mixed())
    torch.testing.assert_close(found, GreenDetector()(mixed()), atol=1e-4, rtol=0)


def test_one_batch_of_boxes_for_a_list_of_images():
    photos = [turned(spotted(), 90), turned(spotted(80, 70), 180)]
    assert torch.equal(wrapped(Calls(boxes), outputs="xyxy")(photos), boxes(photos))
    with pytest.raises(InputError, match="maps cannot cover a list"):
        wrapped(Calls(lambda images: torch.zeros(2, 8, 8)), outputs="map")(photos)


@pytest.mark.parametrize("degrees", [25, 70, 200, 305])
def test_results_come_back_from_any_angle(degrees):
    photo = turned(spotted(), degrees)
    (found,), (expected,) = wrapped(GreenDetector(), turns=None, outputs=DETECTIONS)([photo]), GreenDetector()([photo])
    assert (found["keypoints"] - expected["keypoints"]).abs().max() < 0.5
    assert (found["boxes"] - expected["boxes"]).abs().max() < 2
    ours, theirs = found["masks"] > 0.5, expected["masks"] > 0.5
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.9


@pytest.mark.parametrize("degrees", [25, 70])
def test_a_square_map_of_an_oblong_image_comes_back_from_any_angle(degrees):
    photo, squash = turned(spotted(), degrees)[None], Calls(lambda images: F.adaptive_avg_pool2d(images[:, 1], 128))
    ours, theirs = wrapped(squash, turns=None, outputs="map")(photo) > 0.5, squash(photo) > 0.5
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.85


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize(("degrees", "is_sideways"), [(20, False), (110, True)])
def test_pixels_and_coordinates_agree_under_a_pose_with_every_part(degrees, is_sideways, mirror):
    def centre(photo):
        return (photo[0, 1] > 0.5).nonzero().float().mean(dim=0).flip(0)[None, None] + 0.5

    turn = Turn(Pose.from_degrees([degrees], 1.2, (0.05, -0.1), mirror), (64, 96), is_sideways, resamples=True)
    photo, point = spotted()[None], centre(spotted()[None])
    moved = turn.warp_coordinates(point, "xy")
    assert (moved - centre(turn.warp_batch(photo))).abs().max() < 0.3
    assert torch.allclose(turn.inverse().warp_coordinates(moved, "xy"), point, atol=1e-3)
    box = turn.warp_coordinates(torch.cat([point, torch.tensor([[[10, 2, 0.0]]])], dim=-1), "cxcywhr").flatten()
    along = (turn.warp_coordinates(point + torch.tensor([10, 0]), "xy") - moved).flatten()
    assert torch.allclose(box[2] * torch.stack([box[4].cos(), box[4].sin()]), -along if mirror else along, atol=1e-3)


def test_an_oriented_box_turns_with_the_image():
    model = wrapped(Calls(lambda images: torch.tensor([[10.0, 20, 8, 2, 0.5]])), outputs="cxcywhr")
    assert model(turned(spotted(), 90)[None])[0].tolist() == pytest.approx([20, 86, 8, 2, 0.5 - torch.pi / 2])


@pytest.mark.parametrize("pack", [Found, Pair, dict, UserDict])
def test_any_container_keeps_its_type_and_every_row(pack):
    model = Calls(lambda images: pack(scores=images.amax(dim=(2, 3)).tolist(), heat=images.numpy()))
    output = wrapped(model, outputs={"scores": ["plain"], "heat": "map"})(mixed())
    assert type(output) is pack
    scores, heat = (output[name] if pack in (dict, UserDict) else getattr(output, name) for name in Pair._fields)
    assert scores == mixed().amax(dim=(2, 3)).tolist()
    assert (heat == mixed().numpy()).all()


def test_a_list_of_layers_is_not_taken_for_one_of_images():
    pyramid = Calls(lambda images: [F.max_pool2d(images, stride) for stride in (1, 2, 4, 8)])
    torch.testing.assert_close(wrapped(pyramid, outputs="map")(mixed()), pyramid(mixed()), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("answer", "declared", "to_add"),
    [
        (lambda images: images, None, "'?'"),
        (lambda images: images.numpy()[:, 0, 0], None, "'?'"),
        (lambda images: [images, images], None, "'?'"),
        (lambda images: ["a caption"], None, "['?']"),
        (lambda images: Found(images[:, 0, 0], images), None, "{'scores': '?', 'heat': '?'}"),
        (lambda images: Pair(images[:, 0, 0], images), {"scores": "plain"}, "{'heat': '?'}"),
        (lambda images: ({}, [{"boxes": boxes(images)[0]}]), None, "(None, [{'boxes': '?'}])"),
        (lambda images: (images, images), ("map",), "('map', '?')"),
        (lambda images: [{"boxes": boxes(images)[0]}], {"boxes": "xyxy"}, "[{'boxes': '?'}]"),
    ],
)
def test_an_undeclared_output_is_refused_even_for_an_upright_image(answer, declared, to_add):
    with pytest.raises(InputError, match=re.escape(f"add outputs={to_add},")):
        wrapped(Calls(answer), outputs=declared)(spotted()[None])


@pytest.mark.parametrize(
    ("prompt", "to_add"),
    [(torch.ones(1, 4), "'?'"), ([3, 4], "['?']"), ([{"boxes": torch.ones(4)}], "[{'boxes': '?'}]")],
)
def test_an_undeclared_prompt_is_refused_even_for_an_upright_image(prompt, to_add):
    model = wrapped(Calls(lambda images, prompt, threshold=0.5: images.flatten(1)))
    with pytest.raises(InputError, match=re.escape(f"add inputs={{'prompt': {to_add}}},")):
        model(spotted()[None], prompt, threshold=0.3)


def test_what_is_shared_reaches_each_part_of_a_split_batch_whole():
    texts, model = torch.rand(4, 3), Calls(lambda images, texts: images.amax(dim=(2, 3)) @ texts.T)
    assert torch.allclose(wrapped(model, inputs={"texts": "shared"})(mixed(), texts), model(mixed(), texts))


def test_a_loss_refuses_oblong_batches_before_one_has_to_be_split():
    model = wrapped(Calls(torch.mean), outputs="shared")
    assert torch.allclose(model(mixed()[..., 16:80]), mixed()[..., 16:80].mean())
    with pytest.raises(InputError, match="such as a loss"):
        model(spotted().repeat(2, 1, 1, 1))


@pytest.mark.parametrize(
    ("answer", "declared", "cause"),
    [
        (None, {"boxes": "box"}, "'box' must be one of"),
        (None, ["plain", "map"], "a tuple"),
        (torch.ones(1, 10), "xy", "cannot be 'xy'"),
        (torch.ones(1, 10), "map", "cannot be 'map'"),
        (torch.ones(5, 4), "xyxy", "a row for each of the 1 images"),
        ([torch.ones(4)] * 2, ["xyxy"], "an item for each of the 1 images"),
        ([[1, 2, 3, 4]], ["map"], "must be a tensor or an array"),
    ],
)
def test_a_declaration_that_does_not_fit_is_refused(answer, declared, cause):
    with pytest.raises(InputError, match=cause):
        wrapped(Calls(lambda images: answer), outputs=declared)(spotted()[None])
