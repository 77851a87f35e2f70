"""`EscnnScorer` as a config builds it."""

from typing import Any

from mmengine.registry import MODELS as ANY_MODELS

from mmcanon.canon import EscnnScorer
from mmcanon.registry import MODELS


@MODELS.register_module(name="EscnnScorer")
def build_escnn_scorer(network: Any = None, **options: Any) -> EscnnScorer:
    """`network` may also be a config."""
    return EscnnScorer(network=ANY_MODELS.build(network) if isinstance(network, dict) else network, **options)
