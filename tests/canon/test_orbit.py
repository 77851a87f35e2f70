import pytest
import torch
from torch import nn

from mmcanon.canon import Canonicalizer, OrbitScorer, Prior
from mmcanon.errors import InputError
from tests.support import arc, random_turns, specimen_batch


@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit", "swin_tiny_patch4_window7_224"])
def test_quarter_turns_are_exact_with_any_backbone(backbone):
    scorer = OrbitScorer(backbone, turns=4, input_size=32, stage=0, pretrained=False).eval()
    images = specimen_batch([20, 130])
    with torch.no_grad():
        logits = scorer(images)
        assert logits.std(dim=1).min() > 1e-4
        torch.testing.assert_close(scorer(images.rot90(1, (2, 3))), logits.roll(18, dims=1), atol=1e-5, rtol=0)


def test_a_frozen_backbone_stays_as_it_is_while_the_head_learns_upright():
    backbone = nn.Sequential(nn.Conv2d(3, 64, 24, stride=4), nn.BatchNorm2d(64))
    before = {name: value.clone() for name, value in backbone.state_dict().items()}
    canonicalizer = Canonicalizer(OrbitScorer(backbone, input_size=32, frozen=True), Prior(20), turned_copies=1)
    optimizer, upright = torch.optim.Adam(canonicalizer.parameters(), 3e-3), specimen_batch([0] * 32)
    for _ in range(100):
        optimizer.zero_grad()
        canonicalizer.train().estimate(upright).prior_loss.mean().backward()
        optimizer.step()
    torch.testing.assert_close(backbone.state_dict(), before, rtol=0, atol=0)
    truth = random_turns(16)
    assert arc(canonicalizer.eval()(specimen_batch(truth.degrees, seed=1))[1], truth).max() < 10


def test_named_parts_alone_are_frozen():
    backbone = OrbitScorer("test_resnet", input_size=32, frozen=["conv1", "bn1"], pretrained=False).train().backbone
    assert (backbone.bn1.weight.requires_grad, backbone.bn1.training) == (False, False)
    assert (backbone.layer1[0].bn1.weight.requires_grad, backbone.layer1[0].bn1.training) == (True, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"backbone": "resnet19"}, "resnet19 is neither a timm model"),
        ({"turns": 7}, "must divide"),
        ({"backbone": "test_resnet", "frozen": ["stem"]}, "none called"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        OrbitScorer(**options, pretrained=False)
