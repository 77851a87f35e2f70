"""The models of known libraries need no declaration. tests/with_mm_family has those of the other libraries."""

import pytest
import timm
import torch
import torchvision
from mmpretrain.models import ImageClassifier
from mmpretrain.structures import DataSample
from torch import nn
from torchvision.models import detection

from mmcanon.canon import Canonicalized
from mmcanon.errors import InputError
from tests.landmark_models import green_box, red_is_up, spotted, turned, turned_boxes, wrapped


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize(
    ("name", "options", "axes"),
    [("test_resnet", {}, (2, 3)), ("swin_tiny_patch4_window7_224", {"img_size": 64, "depths": (1, 1, 1, 1)}, (1, 2))],
)
def test_timms_maps_come_back_in_either_layout(name, options, axes):
    photo, model = spotted(64, 64)[None], timm.create_model(name, features_only=True, **options).eval()
    expected = [part.rot90(1, axes) for part in model(photo)]
    torch.testing.assert_close(wrapped(model)(turned(photo, 90)), expected)


def test_a_vision_transformers_patches_come_back_behind_its_class_token():
    model = timm.create_model("test_vit", dynamic_img_size=True).eval()
    upright, found = (
        model.forward_features(spotted()[None]),
        wrapped(model).forward_features(turned(spotted(), 90)[None]),
    )
    assert torch.equal(found[:, 0], upright[:, 0])
    assert torch.equal(found[:, 1:].unflatten(1, (6, 4)), upright[:, 1:].unflatten(1, (4, 6)).rot90(1, (1, 2)))


def test_a_subclass_with_its_own_forward_is_not_taken_for_timms():
    class Boxes(timm.models.ResNet):
        def forward(self, images):
            return torch.zeros(1, 3, 5, 4)

    with pytest.raises(InputError, match="add outputs="):
        wrapped(Boxes(timm.models.resnet.BasicBlock, (1, 1, 1, 1), channels=(8, 8, 8, 8)))(spotted()[None])


def test_torchvisions_segmenter():
    model = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None).eval()
    assert torch.equal(wrapped(model)(turned(spotted(), 90)[None])["out"], turned(model(spotted()[None])["out"], 90))


def detector(kind, **options):
    features = nn.Conv2d(3, 8, 8, 8)
    features.out_channels = 8
    options |= {"min_size": 64, "max_size": 96, "box_detections_per_img": 3, "box_batch_size_per_image": 4}
    anchors = detection.rpn.AnchorGenerator([[16]], [[1]])
    return kind(features, 2, rpn_anchor_generator=anchors, **options).eval()


def test_torchvisions_boxes_and_masks():
    model = detector(detection.MaskRCNN)
    (found,), (upright,) = Canonicalized(model, red_is_up(turns=4))([turned(spotted(), 90)]), model([spotted()])
    assert len(upright["boxes"]) == 3
    assert torch.equal(found["boxes"], turned_boxes(upright["boxes"], 96))
    assert torch.equal(found["masks"], turned(upright["masks"], 90))


@pytest.mark.parametrize("turns", [4, None])
def test_a_detector_that_finds_nothing(turns):
    (found,) = wrapped(detector(detection.MaskRCNN, box_score_thresh=1.0), turns=turns)([turned(spotted(), 90)])
    assert (found["boxes"].shape, found["masks"].shape) == ((0, 4), (0, 1, 96, 64))


def test_torchvisions_targets_turn_with_the_image():
    model, losses = detector(detection.FasterRCNN), []
    for run, photo in ((model, spotted()), (wrapped(model), turned(spotted(), 270))):
        torch.manual_seed(0)
        losses.append(run.train()([photo], [{"boxes": green_box(photo)[None], "labels": torch.tensor([1])}]))
    torch.testing.assert_close(*losses)


def test_openclip_takes_texts_beside_the_images():
    open_clip = pytest.importorskip("open_clip")
    vision = {"layers": 1, "width": 64, "patch_size": 16, "image_size": 64}
    model = open_clip.CLIP(8, vision, {"layers": 1, "width": 16, "heads": 1, "vocab_size": 9, "context_length": 4})
    photo, texts = spotted(64, 64)[None], torch.randint(9, (3, 4))
    torch.testing.assert_close(wrapped(model)(turned(photo, 90), texts), model(photo, texts))


@pytest.mark.parametrize("to_rgb", [True, False])
def test_mmpretrain_in_either_channel_order(to_rgb):
    model = ImageClassifier(
        backbone={"type": "ResNet", "depth": 18, "stem_channels": 4, "base_channels": 4},
        neck={"type": "GlobalAveragePooling"},
        head={"type": "LinearClsHead", "num_classes": 3, "in_channels": 32},
        data_preprocessor={"mean": [110, 115, 120], "std": [60, 60, 60], "to_rgb": to_rgb},
    ).eval()

    def packed(*photos):
        samples = [DataSample().set_gt_label(row) for row in range(len(photos))]
        return {"inputs": (255 * torch.stack(photos).flip(1)).byte(), "data_samples": samples}

    robust, tall = Canonicalized(model, red_is_up(turns=4)), spotted(96, 64)
    expected = torch.stack([model.test_step(packed(photo))[0].pred_score for photo in (tall, spotted())])
    data = packed(turned(tall, 90), turned(spotted(), 180))
    prepared = model.data_preprocessor(dict(data))
    for samples in (robust.test_step(data), robust(**prepared, mode="predict"), robust.predict(**prepared)):
        assert torch.allclose(torch.stack([sample.pred_score for sample in samples]), expected)
        assert [sample.gt_label.item() for sample in samples] == [0, 1]
    assert torch.allclose(robust(prepared["inputs"]).softmax(dim=1), expected)
    upright = model.data_preprocessor(packed(tall))["inputs"]
    (maps,), (found,) = model.extract_feat(upright, "backbone"), robust.extract_feat(prepared["inputs"][:1], "backbone")
    assert torch.allclose(found, turned(maps, 90), atol=1e-6)
