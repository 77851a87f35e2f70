"""Weights from a file, as a user without a network gives them."""

import pytest
import timm
import torch
from safetensors.torch import save_file

from mmcanon.errors import InputError
from mmcanon.mm.models import TimmBackbone


def saved(file, name, **options):
    weights = timm.create_model(name, **options).state_dict()
    save_file(weights, file)
    return weights


@pytest.mark.parametrize("strides", [None, (8, 16)])
def test_the_models_own_file_gives_every_weight(strides, tmp_path):
    weights = saved(file := tmp_path / "model.safetensors", "test_resnet")
    backbone = TimmBackbone("test_resnet", pretrained=str(file), strides=strides)
    backbone.init_weights()
    loaded = backbone.timm_model.state_dict()
    torch.testing.assert_close(loaded, {name: weights[name] for name in loaded}, atol=0, rtol=0)


@pytest.mark.parametrize("strides", [None, (8, 16)])
@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("test_vit", {}, "it has no conv1.0.weight"),
        ("test_resnet", {"layers": (1, 1, 0, 1)}, "size mismatch for layer4.0"),
        ("test_resnet", {"channels": (16, 48, 48, 96)}, "size mismatch for layer1.0"),
    ],
)
def test_another_models_file_is_refused(name, options, cause, strides, tmp_path):
    saved(file := tmp_path / "model.safetensors", name, **options)
    with pytest.raises(InputError, match=f"does not hold the weights of timm/test_resnet: {cause}"):
        TimmBackbone("test_resnet", pretrained=str(file), strides=strides).init_weights()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="absent is not a file"):
        TimmBackbone("test_resnet", pretrained=str(tmp_path / "absent")).init_weights()


@pytest.mark.parametrize(
    ("name", "lacking"), [("test_resnet", "bn1."), ("test_resnet", "running_var"), ("test_vit", "norm2.bias")]
)
def test_a_file_without_norm_layers_or_their_statistics_is_refused(name, lacking, tmp_path):
    weights = timm.create_model(name).state_dict()
    save_file({key: value for key, value in weights.items() if lacking not in key}, file := tmp_path / "a.safetensors")
    with pytest.raises(InputError, match=f"it has no .*{lacking}"):
        TimmBackbone(name, pretrained=str(file)).init_weights()


def test_a_transformer_with_frozen_blocks_needs_no_backward_pass_through_them():
    backbone = TimmBackbone("test_vit", pretrained=False, frozen_stages=3, img_size=32)
    learnt = [name for name, weight in backbone.timm_model.named_parameters() if weight.requires_grad]
    assert learnt == ["norm.weight", "norm.bias"]
