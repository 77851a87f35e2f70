import pytest
import torch
from mmengine.registry import MODELS

from tests.support import specimen_batch, tiny_config, train


@pytest.mark.parametrize("order", [4, 8])
def test_features_tell_images_apart_but_not_their_quarter_turns(order):
    backbone = MODELS.build({"type": "mmcanon.InvariantResNet", "order": order, "width": 2, "input_size": 33})
    images = specimen_batch([20, 130, 250])
    (features,), (turned,) = backbone(images), backbone(images.rot90(1, (2, 3)))
    assert features.shape == (3, 16)
    assert torch.pdist(features).min() > 0.1
    torch.testing.assert_close(turned, features, atol=1e-4, rtol=0)


def test_it_trains_as_a_classifiers_backbone(specimens, tmp_path):
    config = tiny_config(specimens, tmp_path, "canon/tiny_specimens_vanilla", train_cfg__max_epochs=1)
    config.model.backbone = {"type": "mmcanon.InvariantResNet", "width": 4, "input_size": 33}
    config.model.neck = None
    weights = train(config).model.backbone.state_dict()
    assert (weights["body.layers.1.norm.bias"] != 0).all()
