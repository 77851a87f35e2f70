"""A wrapped DETR gives its boxes in the frame of the image that was given, however it is called."""

import pytest
import torch

from mmcanon.canon import Canonicalized
from tests.landmark_models import red_is_up, spotted, turned

transformers = pytest.importorskip("transformers")


@pytest.fixture
def detr():
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"])
    config = transformers.DetrConfig(
        backbone_config=backbone, d_model=32, encoder_layers=1, decoder_layers=1, num_queries=5, init_std=0.3
    )
    return transformers.DetrForObjectDetection(config).eval()


@torch.no_grad()
def test_boxes_turn_with_the_photo(detr):
    upright, sideways = detr(spotted()[None]), turned(spotted(), 90)[None]
    x, y, width, height = upright.pred_boxes.unbind(dim=-1)
    expected = upright.logits, torch.stack([y, 1 - x, height, width], dim=-1)
    robust, mask = Canonicalized(detr, red_is_up(), mean=0, std=1), torch.ones(1, 96, 64)
    for output in (robust(pixel_values=sideways, pixel_mask=mask), robust(sideways, mask)):
        torch.testing.assert_close((output.logits, output.pred_boxes), expected)
    torch.testing.assert_close(robust(sideways, return_dict=False)[:2], expected)
