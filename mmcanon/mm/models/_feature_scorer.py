"""`FeatureScorer` as a config builds it."""

from functools import partial
from typing import Any

from mmcanon.canon import FeatureScorer
from mmcanon.registry import MODELS


@MODELS.register_module(name="FeatureScorer")
def build_feature_scorer(pretrained: bool = True, **options: Any) -> FeatureScorer:
    """As for any backbone, weights are fetched only when training starts, and a checkpoint holds them."""
    scorer: Any = FeatureScorer(pretrained=False, **options)
    if pretrained:
        scorer.init_weights = partial(FeatureScorer.fetch_backbone, scorer)
    return scorer
