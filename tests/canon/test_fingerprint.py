import pytest
import torch

from mmcanon.canon import Canonicalizer, FeatureScorer
from mmcanon.errors import InputError


@pytest.fixture
def saved(backbone, tmp_path):
    """A scorer, and its canonicalizer's file."""
    Canonicalizer(scorer := FeatureScorer(backbone, 56)).save(file := tmp_path / "c.safetensors")
    return scorer, file


@pytest.mark.parametrize("name", ["pos_embed", "blocks.0.attn.qkv.weight"])
@pytest.mark.parametrize("change", [torch.neg, lambda weight: weight.roll(1, 1), lambda weight: 2 * weight])
def test_a_backbone_with_one_changed_weight_is_refused(saved, name, change):
    scorer, file = saved
    weight = scorer.backbone.get_parameter(name)
    weight.copy_(change(weight))
    with pytest.raises(InputError, match="other weights"):
        Canonicalizer.load(file, scorer)


def test_a_backbone_that_is_only_rounded_differently_is_taken(saved):
    scorer, file = saved
    scorer.backbone.half().float()
    assert Canonicalizer.load(file, scorer).scorer is scorer
