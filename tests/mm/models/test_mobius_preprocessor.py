import pytest
import torch
from mmpretrain.registry import MODELS

from mmcanon.vision import warp_batch

NORMALISE = {"mean": [120, 110, 100], "std": [50, 60, 70], "to_rgb": True}


@pytest.mark.parametrize("collate", [torch.clone, list])
def test_training_batches_are_distorted_before_normalisation_and_test_batches_never(collate):
    mobius = {"prob": 1, "magnitude": 0.3, "views": "right"}
    ours = MODELS.build({"type": "mmcanon.MobiusDataPreprocessor", "mobius": mobius, **NORMALISE})
    stock = MODELS.build({"type": "ClsDataPreprocessor", **NORMALISE})
    images = torch.randint(0, 256, (2, 3, 20, 30), dtype=torch.uint8)
    expected = stock({"inputs": warp_batch(images.float(), 0.3)})["inputs"]
    torch.testing.assert_close(ours({"inputs": collate(images)}, training=True)["inputs"], expected, atol=1e-3, rtol=0)
    assert torch.equal(ours({"inputs": collate(images)})["inputs"], stock({"inputs": images})["inputs"])
