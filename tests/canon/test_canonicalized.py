"""A wrapped model sees each image upright, and its results come back onto the image that was given."""

import copy

import onnxruntime
import pytest
import timm
import torch
import torchvision
from torch import nn

from mmcanon.canon import Canonicalized, Canonicalizer, SceneScorer
from mmcanon.errors import InputError
from tests.landmark_models import GreenDetector, green_box, red_is_up, spotted, turned
from tests.support import python

QUARTERS = (0, 90, 180, 270)


def wrapped(model, canonicalizer=None, **options):
    return Canonicalized(model, canonicalizer or red_is_up(), **{"mean": 0, "std": 1} | options).eval()


def classifier():
    """It takes any size, and no turn leaves its answer the same."""
    return nn.Sequential(nn.Conv2d(3, 4, 5, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 6))


class Spy(nn.Module):
    def forward(self, images, factor=1):
        self.seen = images
        return factor * images.mean(dim=(2, 3))


@pytest.mark.parametrize("size", [(64, 64), (64, 96), (97, 64)])
@pytest.mark.parametrize("degrees", QUARTERS)
def test_the_model_gets_every_pixel_of_the_upright_photo(size, degrees):
    photo, model = spotted(*size), wrapped(Spy())
    output, pose = model.with_poses(turned(photo, degrees)[None], factor=2)
    assert torch.equal(model.seen[0], photo)
    assert torch.allclose(output[0], 2 * photo.mean(dim=(1, 2)))
    assert pose.degrees.item() % 360 == pytest.approx(degrees, abs=1e-3)


def test_a_batch_with_both_frames_gives_what_each_image_gives_alone():
    model = wrapped(classifier())
    level, tall = spotted(64, 96), spotted(96, 64, seed=1)
    batch = torch.stack([turned(tall, 90), level, turned(level, 180), turned(tall, 270)])
    expected = [model.model(photo[None]) for photo in (tall, level, level, tall)]
    assert torch.allclose(model(batch), torch.cat(expected), atol=1e-6)


def test_any_angle_is_undone_only_when_asked():
    photo = turned(spotted(64, 64), 130)[None]
    assert wrapped(Spy()).with_poses(photo)[1].degrees.item() == pytest.approx(90)
    model = wrapped(Spy(), turns=None)
    assert model.with_poses(photo)[1].degrees.item() == pytest.approx(130, abs=1.5)
    assert torch.allclose(green_box(model.seen[0]), green_box(spotted(64, 64)), atol=1)


def test_a_doubtful_photo_is_left_alone():
    photo = turned(spotted(), 180)[None]
    unsure = red_is_up(sharpness=0.5, leave_alone=10)
    assert wrapped(Spy(), unsure).with_poses(photo)[1].degrees.item() == 0
    assert wrapped(Spy(), unsure, leave_alone=1).with_poses(photo)[1].degrees.abs().item() == pytest.approx(180)
    assert unsure.leave_alone == 10


def test_the_models_confidence_can_outvote_the_scorer():
    class SureWhenRedIsBelow(nn.Module):
        def forward(self, images):
            red_below = images[:, 0, images.shape[2] // 2 :].amax(dim=(1, 2)) > 0.5
            return 20 * red_below[:, None] * torch.eye(10)[0]

    photo, unsure = turned(spotted(64, 64), 180)[None], red_is_up(sharpness=0.5)
    assert wrapped(SureWhenRedIsBelow(), unsure)(photo).max() == 0
    assert wrapped(SureWhenRedIsBelow(), unsure, model_vote=2)(photo).max() == 20


@pytest.mark.parametrize("as_list", [True, False])
@pytest.mark.parametrize("degrees", QUARTERS)
def test_detections_land_on_the_given_photo(degrees, as_list):
    photos = [turned(spotted(), degrees), turned(spotted(), (degrees + 180) % 360)]
    for found, expected in zip(
        wrapped(GreenDetector())(photos if as_list else torch.stack(photos)), GreenDetector()(photos), strict=True
    ):
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("degrees", [25, 70, 200, 305])
def test_points_and_masks_come_back_from_any_angle(degrees):
    photo = turned(spotted(), degrees)
    (found,), (expected,) = wrapped(GreenDetector(), turns=None)([photo]), GreenDetector()([photo])
    assert (found["keypoints"] - expected["keypoints"]).abs().max() < 0.5
    ours, theirs = found["masks"] > 0.5, expected["masks"] > 0.5
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.9


@torch.no_grad()
def test_torchvisions_segmenter_and_detector():
    photo, sideways = spotted(), turned(spotted(), 90)
    segmenter = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None).eval()
    assert torch.equal(wrapped(segmenter)(sideways[None])["out"], turned(segmenter(photo[None])["out"], 90))
    features = nn.Conv2d(3, 8, 8, 8)
    features.out_channels = 8
    anchors = torchvision.models.detection.rpn.AnchorGenerator([[16]], [[1]])
    options = {"min_size": 64, "max_size": 96, "rpn_anchor_generator": anchors, "box_detections_per_img": 3}
    detector = torchvision.models.detection.MaskRCNN(features, 2, **options).eval()
    (found,), (upright,) = Canonicalized(detector, red_is_up())([sideways]), detector([photo])
    left, top, right, bottom = upright["boxes"].T
    assert len(left) == 3
    assert torch.allclose(found["boxes"], torch.stack([top, 96 - right, bottom, 96 - left], dim=1), atol=1e-3)
    assert torch.equal(found["masks"], turned(upright["masks"], 90))


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = self.encode_image = self.test_step = function


MAPS = {
    "strided": lambda images: nn.functional.avg_pool2d(images, 2)[:, 1],
    "whole patches": lambda images: images[:, 1, : images.shape[2] // 14 * 14, : images.shape[3] // 14 * 14],
    "whole patches in colour": lambda images: images[..., : images.shape[2] // 14 * 14, : images.shape[3] // 14 * 14],
}


@pytest.mark.parametrize("size", [(64, 64), (68, 98)])
@pytest.mark.parametrize("kind", MAPS)
def test_a_map_comes_back_whatever_its_resolution(kind, size):
    photo, model = spotted(*size), wrapped(Calls(MAPS[kind]))
    expected = MAPS[kind](photo[None]).rot90(1, (-2, -1))
    assert torch.equal(model(turned(photo, 90)[None]), expected)
    on_list = wrapped(Calls(lambda images: [MAPS[kind](image[None])[0] for image in images]))
    assert torch.equal(on_list([turned(photo, 90)])[0], expected[0])


def test_sequences_are_not_taken_for_maps():
    sequences = {"logits": torch.rand(1, 8, 12), "last_hidden_state": torch.rand(1, 16, 24), "x": torch.rand(1, 10, 15)}
    torch.testing.assert_close(wrapped(Calls(lambda images: sequences))(turned(spotted(), 90)[None]), sequences)


def test_other_methods_get_upright_images_or_warn():
    model, sideways = wrapped(Calls(lambda images: images.flatten(1))), turned(spotted(), 90)[None]
    assert torch.equal(model.encode_image(sideways)[0], spotted().flatten())
    with pytest.warns(UserWarning, match="test_step gets the images as they are"):
        model.test_step(sideways)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_a_cast_changes_the_model_and_not_the_poses(backbone, dtype):
    model = wrapped(nn.Conv2d(3, 2, 1), Canonicalizer(SceneScorer(backbone, input_size=56)))
    weights = copy.deepcopy(model.canonicalizer.state_dict())
    assert model.to(dtype)(spotted()[None].to(dtype)).dtype == dtype
    torch.testing.assert_close(model.canonicalizer.state_dict(), weights, rtol=0, atol=0)


def test_a_model_of_one_oblong_size_is_told_why_it_failed():
    model = wrapped(timm.create_model("test_vit", img_size=(96, 64), dynamic_img_size=False))
    assert model(spotted(96, 64)[None]).shape == (1, 1000)
    with pytest.raises(InputError, match=r"turned from \(96, 64\) to \(64, 96\)"):
        model(turned(spotted(), 90)[None])


def test_an_empty_batch_gives_an_empty_answer():
    assert wrapped(classifier())(torch.zeros(0, 3, 64, 64)).shape == (0, 6)


def test_the_normalisation_is_the_models_own():
    model = timm.create_model("test_vit", img_size=64).eval()
    model.pretrained_cfg = {**model.pretrained_cfg, "mean": (0.9, 0.5, 0.0), "std": (0.5, 0.5, 0.1)}
    mean, std = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    photo = (spotted(64, 64)[None] - mean) / std
    robust = Canonicalized(nn.Sequential(model), red_is_up())
    assert torch.equal(robust(turned(photo, 270)), model(photo))
    with pytest.warns(UserWarning, match="does not state its normalisation"):
        Canonicalized(classifier(), red_is_up())


def test_it_behaves_as_the_module_that_it_wraps():
    model = wrapped(timm.create_model("test_resnet", num_classes=5))
    assert model.num_classes == 5
    photos = turned(spotted(), 90).repeat(2, 1, 1, 1)
    assert torch.equal(copy.deepcopy(model)(photos), model(photos))
    model.train()(photos).square().sum().backward()
    assert model.model.training
    assert not model.canonicalizer.training
    assert model.model.fc.weight.grad.any()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((spotted(),), r"\(n, channels, h, w\)"),
        ((spotted()[None].byte(),), "floats"),
        ((255 * spotted()[None],), "where 1 is white"),
        ((torch.rand(1, 5, 64, 64),), "5 channels"),
        (([spotted()], [{"boxes": torch.zeros(1, 4)}]), "Targets"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        wrapped(Spy())(*arguments)


def make_opinionated(model, photos):
    """An untrained head says nearly the same about every photo. Take that away, and amplify the rest."""
    layer, answers = model.canonicalizer.scorer.head.waves, []
    with layer.register_forward_hook(lambda _, inputs, answer: answers.append(answer)), torch.no_grad():
        model(photos)
        layer.bias -= torch.cat(answers).mean(dim=0)
        layer.bias *= 100
        layer.weight *= 100


@pytest.mark.parametrize(("size", "turns"), [((64, 64), 4), ((64, 96), 4), ((64, 64), None)])
def test_onnx_gives_the_same_answers_at_any_batch_size(backbone, tmp_path, size, turns):
    scorer = SceneScorer(backbone, input_size=56)
    model = wrapped(classifier(), Canonicalizer(scorer, leave_alone=1.5), turns=turns)
    photos = torch.nn.functional.interpolate(torch.rand(12, 3, 4, 4), size, mode="bilinear")
    make_opinionated(model, photos)
    batch = {0: torch.export.Dim("batch")}
    torch.onnx.export(model, (photos[:2],), tmp_path / "model.onnx", dynamo=True, dynamic_shapes=((batch,),))
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (answers,) = session.run(None, {session.get_inputs()[0].name: photos.numpy()})
    expected, poses = model.with_poses(photos)
    assert len(poses.degrees.round().unique()) > 2
    assert torch.allclose(torch.from_numpy(answers), expected, atol=1e-4)


def test_without_weights_or_mm_packages_the_error_says_what_to_supply(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    program = (
        "import sys, torch; sys.modules.update(dict.fromkeys(['mmcv', 'mmengine', 'mmpretrain', 'lightly']));"
        "from mmcanon.canon import Canonicalized; Canonicalized(torch.nn.Identity(), mean=0, std=1)"
    )
    message = python("-c", program, status=1).stderr.splitlines()[-1]
    assert "facebook/dinov2-small" in message
    assert "backbone=" in message
