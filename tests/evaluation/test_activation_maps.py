"""The map lies where the evidence for a class is, whatever the layout of the model's features."""

import pytest
import timm
import torch
from torch import nn

from mmcanon.errors import InputError
from mmcanon.evaluation import ActivationMaps


def colour_classifier():
    """Its classes are red, green and blue."""
    return nn.Sequential(nn.AvgPool2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())


def test_each_class_lights_up_where_its_colour_is():
    model, image = colour_classifier(), torch.zeros(1, 3, 32, 48)
    image[0, 0, :8, 40:], image[0, 1, 24:, :8] = 1, 1
    maps = ActivationMaps(model)
    red, green = maps(model, image, 0), maps(model, image, 1)
    assert maps.layer == "1"
    assert (red[0, 47], red[31, 0], green[0, 47], green[31, 0]) == (1, 0, 0, 1)


@pytest.mark.parametrize(
    ("name", "options", "layer"),
    [
        ("test_resnet", {}, "layer4"),
        ("test_vit", {"img_size": 64}, "blocks.5.norm1"),
        ("swin_tiny_patch4_window7_224", {"img_size": 64, "window_size": 2, "embed_dim": 24}, "norm"),
    ],
)
def test_the_layer_is_the_last_that_reaches_the_answer(name, options, layer):
    model = timm.create_model(name, num_classes=3, **options).requires_grad_(False).eval()
    maps, image = ActivationMaps(model), torch.randn(1, 3, 64, 64)
    assert maps(model, image, int(model(image).argmax())).shape == (64, 64)
    assert maps.layer == layer


def test_a_layer_without_a_map_is_refused():
    model = colour_classifier()
    with pytest.raises(InputError, match="has no layer head"):
        ActivationMaps(model, "head")
    with pytest.raises(InputError, match="output of 3 is not laid out"):
        ActivationMaps(model, "3")(model, torch.rand(1, 3, 32, 32), 0)
