"""Networks that score every turn of an image, such that turning the image shifts the scores."""

from ._base import Reading, Scorer
from ._escnn import EscnnScorer
from ._features import FeatureScorer
from ._group import GroupResNet
from ._orbit import OrbitScorer
from ._polar import PolarScorer
from ._rotoscale import RotoScaleResNet
from ._scene import SceneScorer
from ._steerable import SteerableResNet

__all__ = [
    "EscnnScorer",
    "FeatureScorer",
    "GroupResNet",
    "OrbitScorer",
    "PolarScorer",
    "Reading",
    "RotoScaleResNet",
    "SceneScorer",
    "Scorer",
    "SteerableResNet",
]
