"""The scorers as a config builds them."""

from typing import Any

from mmengine.registry import MODELS as ANY_MODELS

from mmcanon import canon
from mmcanon.canon import scorers
from mmcanon.registry import MODELS

MODELS.register_module(module=canon.GroupResNet)
MODELS.register_module(module=canon.PolarScorer)
MODELS.register_module(module=canon.RotoScaleResNet)
MODELS.register_module(module=canon.SteerableResNet)
# These come from a canonicalizer file. A checkpoint names them, so that it loads without that file.
MODELS.register_module(module=scorers.PolarStudent)
MODELS.register_module(module=scorers.ResNetStudent)
MODELS.register_module(module=scorers.SceneScorer)


@MODELS.register_module(name="EscnnScorer")
def build_escnn_scorer(**options: Any) -> canon.Scorer:
    """`network` may also be a config."""
    return canon.EscnnScorer(**_with_networks_built(options))


@MODELS.register_module(name="FeatureScorer")
def build_feature_scorer(**options: Any) -> canon.Scorer:
    return _fetched_at_training(canon.FeatureScorer, **options)


@MODELS.register_module(name="OrbitScorer")
def build_orbit_scorer(**options: Any) -> canon.Scorer:
    """`backbone` may also be a config."""
    return _fetched_at_training(canon.OrbitScorer, **_with_networks_built(options))


def _with_networks_built(options: dict[str, Any]) -> dict[str, Any]:
    return {name: ANY_MODELS.build(value) if isinstance(value, dict) else value for name, value in options.items()}


def _fetched_at_training(kind: Any, pretrained: bool = True, **options: Any) -> canon.Scorer:
    """As for any backbone, weights are fetched only when training starts, and a checkpoint holds them."""
    scorer = kind(pretrained=False, **options)
    if pretrained:
        scorer.init_weights = scorer.fetch_backbone
    return scorer
