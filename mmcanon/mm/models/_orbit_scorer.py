"""`OrbitScorer` as a config builds it."""

from functools import partial
from typing import Any

from mmengine.registry import MODELS as ANY_MODELS

from mmcanon.canon import OrbitScorer
from mmcanon.canon.scorers import timm_features
from mmcanon.registry import MODELS


@MODELS.register_module(name="OrbitScorer")
def build_orbit_scorer(pretrained: bool = True, **options: Any) -> OrbitScorer:
    """`backbone` may also be a config. As for any backbone, weights are fetched only when training starts."""
    is_config = isinstance(options.get("backbone"), dict)
    if is_config:
        options["backbone"] = ANY_MODELS.build(options["backbone"])
    scorer: Any = OrbitScorer(pretrained=False, **options)
    if is_config:
        scorer.init_weights = scorer.backbone.init_weights
    elif pretrained and isinstance(scorer.arguments()["backbone"], str):
        scorer.init_weights = partial(_fetch_timm_weights, scorer)
    return scorer


def _fetch_timm_weights(scorer: OrbitScorer) -> None:
    given = scorer.arguments()
    fetched = timm_features(given["backbone"], given["input_size"], given["stage"], pretrained=True)
    scorer.backbone.load_state_dict(fetched.state_dict())
