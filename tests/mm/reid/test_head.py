import json
import math

import pytest
import torch
from mmengine.registry import MODELS, DefaultScope
from mmpretrain.structures import DataSample
from torch import nn

import mmcanon
from mmcanon.errors import InputError
from mmcanon.mm.config import load_config
from mmcanon.mm.reid import ClipReIdent
from tests.mm.reid.released import CHECKPOINT, CONFIG, EMBEDDINGS, NARROW


def labelled(*identities):
    return [DataSample().set_gt_label(identity) for identity in identities]


def narrow(num_classes=2):
    config = load_config(CONFIG, overrides=NARROW | {"model.head.num_classes": num_classes})
    with DefaultScope.overwrite_default_scope("mmpretrain"):
        return MODELS.build(config.model)


def test_a_checkpoint_of_the_first_fast_recipe_embeds_as_it_did():
    model = mmcanon.load(CHECKPOINT).model
    ramp = torch.linspace(-2, 2, 2 * 3 * 128 * 64).reshape(2, 3, 128, 64)
    torch.testing.assert_close(model((ramp * 50).sin() + ramp), torch.tensor(json.loads(EMBEDDINGS.read_text())))


def test_the_recipe_of_today_refuses_it():
    with pytest.raises(InputError, match="Leave out the config"):
        mmcanon.load(CHECKPOINT, config=CONFIG, options=NARROW)


def test_training_moves_all_but_the_stem_and_keeps_the_last_stages_resolution():
    model, images, shapes = narrow().train(), torch.randn(4, 3, 128, 64), []
    model.backbone.layer4.register_forward_hook(lambda _, __, features: shapes.append(features.shape[2:]))
    model.parse_losses(model(images, labelled(0, 0, 1, 1), "loss"))[0].backward()
    still = [name for name, weight in model.named_parameters() if weight.grad is None]
    assert still == ["backbone.conv1.weight", "backbone.bn1.weight", "backbone.bn1.bias"]
    embeddings = model.eval()(images)
    assert shapes == [(8, 4)] * 2
    torch.testing.assert_close(embeddings.view(4, 4, 16).norm(dim=2), torch.full((4, 4), 0.5))


def test_a_checkpoint_of_other_identities_embeds_the_same():
    trained, other, images = narrow(2), narrow(7), torch.randn(4, 3, 128, 64)
    trained(images, labelled(0, 0, 1, 1), "loss")
    other.load_state_dict(trained.state_dict())
    torch.testing.assert_close(other.eval()(images), trained.eval()(images), rtol=0, atol=0)


def test_the_identity_loss_is_as_worked_by_hand():
    """Batch norm makes every feature 1 or -1. The upper stripe gives logits of 3 and -3, and the lower one 0 and 0."""
    model = ClipReIdent(nn.Identity(), head={"num_classes": 2, "stripes": 2})
    model.head.classifier.data[0] = torch.tensor([[1.0], [-1.0]])
    images = torch.tensor([9.0, 9, 1, 1]).view(4, 1, 1, 1).expand(4, 3, 2, 1)
    upper = math.log(math.e**3 + math.e**-3) - 0.95 * 3 + 0.05 * 3
    losses = model(images, labelled(0, 0, 1, 1), "loss")
    assert losses["identity_loss"].item() == pytest.approx((upper + math.log(2)) / 2, abs=1e-5)
    assert model.parse_losses(losses)[0] == losses["identity_loss"] + losses["contrastive_loss"]
    with pytest.raises(InputError, match="renumber=True"):
        model(images, labelled(0, 0, 2, 2), "loss")


@pytest.mark.parametrize(
    ("backbone", "width"),
    [
        ({"type": "ResNetV1d", "depth": 18, "stem_channels": 4, "base_channels": 4}, 2 * 32),
        ({"type": "TIMMBackbone", "model_name": "vit_tiny_patch16_224", "img_size": 64, "depth": 1}, 192),
    ],
)
def test_the_head_fits_other_backbones(backbone, width):
    config = {"backbone": backbone, "head": {"num_classes": 2, "stripes": 2}, "last_stride": 1}
    with DefaultScope.overwrite_default_scope("mmpretrain"):
        assert ClipReIdent(**config)(torch.randn(2, 3, 64, 64)).shape == (2, width)
