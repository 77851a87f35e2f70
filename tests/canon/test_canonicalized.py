"""A wrapped model sees each image upright, and its results come back onto the image that was given."""

import copy
import inspect
import pickle

import onnxruntime
import pytest
import timm
import torch
from torch import nn

from mmcanon.canon import Canonicalized, Canonicalizer, SceneScorer
from mmcanon.errors import InputError
from tests.landmark_models import Calls, green_box, guide_example, red_is_up, spotted, turned, wrapped
from tests.support import python

QUARTERS = (0, 90, 180, 270)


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


def test_a_canonicalizer_keeps_its_own_turns_unless_others_are_asked_for():
    photo = turned(spotted(64, 64), 130)[None]
    for in_quarters in (wrapped(Spy(), red_is_up(turns=4)), wrapped(Spy(), red_is_up(), turns=4)):
        assert in_quarters.with_poses(photo)[1].degrees.item() == pytest.approx(90)
    for model in (wrapped(Spy(), red_is_up()), wrapped(Spy(), red_is_up(turns=4), turns=None)):
        assert model.with_poses(photo)[1].degrees.item() == pytest.approx(130, abs=1.5)
        assert torch.allclose(green_box(model.seen[0]), green_box(spotted(64, 64)), atol=1)


def test_a_doubtful_photo_is_left_alone():
    photo = turned(spotted(), 180)[None]
    unsure = red_is_up(turns=4, sharpness=0.5, leave_alone=10)
    assert wrapped(Spy(), unsure).with_poses(photo)[1].degrees.item() == 0
    assert wrapped(Spy(), unsure, leave_alone=1).with_poses(photo)[1].degrees.abs().item() == pytest.approx(180)
    assert unsure.leave_alone == 10


def test_the_models_confidence_can_outvote_the_scorer():
    class SureWhenRedIsBelow(nn.Module):
        def forward(self, images):
            red_below = images[:, 0, images.shape[2] // 2 :].amax(dim=(1, 2)) > 0.5
            return 20 * red_below[:, None] * torch.eye(10)[0]

    photo, unsure = turned(spotted(64, 64), 180)[None], red_is_up(turns=4, sharpness=0.5)
    assert wrapped(SureWhenRedIsBelow(), unsure)(photo).max() == 0
    assert wrapped(SureWhenRedIsBelow(), unsure, model_vote=2)(photo).max() == 20


def test_other_methods_get_upright_images_or_are_refused():
    own = Calls(lambda images: images.flatten(1))
    own.encode_image = own.predict = own.generate = own.forward
    own.segment = lambda images: images.cumsum(dim=2)
    model, sideways = wrapped(own, methods={"segment": "map"}), turned(spotted(), 90)[None]
    for method in (model.encode_image, model.predict, wrapped(own, methods={"generate": "plain"}).generate):
        assert torch.equal(method(sideways)[0], spotted().flatten())
    assert torch.equal(model.segment(sideways)[0], turned(spotted().cumsum(dim=1), 90))
    with pytest.raises(InputError, match=r"add methods=\{'generate': '\?'\}"):
        model.generate(sideways)
    own.extract_feat = own.segment
    with pytest.raises(InputError, match=r"add methods=\{'extract_feat': '\?'\}"):
        model.extract_feat(sideways)


@pytest.mark.parametrize("size", [(64, 64), (64, 96)])
@pytest.mark.parametrize("kind", ["map", "channels-last map"])
def test_what_is_turned_can_be_viewed_in_another_shape(size, kind):
    model = Calls(lambda images: images.view(-1).view(images.shape).movedim(1, 1 if kind == "map" else -1))
    assert wrapped(model, outputs=kind)(turned(spotted(*size), 90)[None].contiguous()).is_contiguous()


def test_a_model_that_takes_bgr_gets_bgr_and_the_scorer_rgb():
    model = wrapped(Spy(), channel_order="bgr")
    model(turned(spotted(), 90).flip(0)[None])
    assert torch.equal(model.seen[0], spotted().flip(0))


def test_grey_images_stay_grey_at_any_angle():
    model = wrapped(Spy(), turns=None, mean=(0.4, 0.5, 0.6), std=(0.2, 0.2, 0.2))
    model.canonicalizer.scorer.score = lambda views: 50 * torch.eye(72)[[9]]
    model(torch.ones(1, 1, 64, 64))
    assert model.seen.shape == (1, 1, 64, 64)
    assert model.seen[0, 0, 0, 0].item() == pytest.approx((0.45 - 0.5) / 0.2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_a_cast_changes_the_model_and_not_the_poses(backbone, dtype):
    model = wrapped(nn.Conv2d(3, 2, 1), Canonicalizer(SceneScorer(backbone, input_size=56)), outputs="map")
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
    robust = Canonicalized(nn.Sequential(model), red_is_up(turns=4))
    assert torch.equal(robust(turned(photo, 270)), model(photo))
    with pytest.warns(UserWarning, match="does not state its normalisation"):
        Canonicalized(classifier(), red_is_up())


def test_it_trains_and_copies_as_the_module_that_it_wraps():
    model = wrapped(timm.create_model("test_resnet", num_classes=5))
    photos = turned(spotted(64, 64), 90).repeat(2, 1, 1, 1)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(other(photos), model(photos))
        other.fc = nn.Identity()
        assert other(photos).shape != model(photos).shape
    model.train()(photos).square().sum().backward()
    assert model.model.training
    assert not model.canonicalizer.training
    assert model.model.fc.weight.grad.any()


def test_attributes_and_the_signature_are_the_models():
    own = timm.create_model("test_resnet", num_classes=5)
    model = wrapped(own)
    model.fc, model.num_classes, model.note = nn.Linear(own.fc.in_features, 3), 3, "new"
    assert model(spotted()[None]).shape == (1, 3)
    assert (own.num_classes, own.note, model.note) == (3, "new", "new")
    del model.note
    assert not hasattr(own, "note")
    assert inspect.signature(model.forward) == inspect.signature(own.forward)


def test_it_loads_its_own_weights_and_the_bare_models():
    model, other = wrapped(classifier()), classifier()
    for weights in (other.state_dict(), wrapped(other).state_dict()):
        model.apply(lambda part: getattr(part, "reset_parameters", tuple)())
        model.load_state_dict(weights)
        torch.testing.assert_close(model.model.state_dict(), other.state_dict())


def test_eval_is_the_models_eval_also_from_a_parent():
    class Fits(nn.Module):
        def eval(self):
            self.training = False

        def train(self, data=None):
            pytest.fail("A training run began")

    assert not nn.Sequential(wrapped(Fits())).eval()[0].model.training


def test_the_guides_lightning_module_trains_on_upright_photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, seen = classifier(), []
    before = model[0].weight.clone()
    model.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0]))
    loader = torch.utils.data.DataLoader([(turned(spotted(64, 64), degrees), 1) for degrees in QUARTERS], 2)
    guide_example("LightningModule", robust=wrapped(model), loader=loader)
    assert len(seen) == 12
    assert all(torch.equal(photo, spotted(64, 64)) for photo in seen)
    assert not torch.equal(model[0].weight.cpu(), before)


def test_it_takes_a_scripted_model():
    model, photo = classifier(), spotted(64, 64)[None]
    assert torch.equal(wrapped(torch.jit.script(model))(turned(photo, 90)), model(photo))


def test_batch_norm_in_training_refuses_oblong_batches_before_one_has_to_be_split():
    with pytest.raises(InputError, match="batch norm"):
        wrapped(timm.create_model("test_resnet")).train()(spotted().repeat(2, 1, 1, 1))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((spotted(),), r"\(n, channels, h, w\)"),
        ((spotted()[None].byte(),), "floats"),
        ((255 * spotted()[None],), "where 1 is white"),
        ((torch.rand(1, 5, 64, 64),), "5 channels"),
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


@pytest.mark.parametrize(("size", "turns"), [((64, 96), 4), ((64, 64), None)])
def test_onnx_gives_the_same_answers_at_any_batch_size(backbone, tmp_path, size, turns):
    scorer = SceneScorer(backbone, input_size=56)
    model = wrapped(classifier(), Canonicalizer(scorer, leave_alone=1.5), turns=turns)
    photos = torch.nn.functional.interpolate(torch.rand(12, 3, 4, 4), size, mode="bilinear")
    make_opinionated(model, photos)
    batch = {0: torch.export.Dim.DYNAMIC}
    torch.onnx.export(model, (photos[:2],), tmp_path / "model.onnx", dynamo=True, dynamic_shapes=(batch,))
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
