"""Networks that score every turn of an image, such that turning the image shifts the scores."""

from ._base import Scorer
from ._group import GroupResNet
from ._orbit import OrbitScorer
from ._polar import PolarScorer
from ._steerable import SteerableResNet

__all__ = ["GroupResNet", "OrbitScorer", "PolarScorer", "Scorer", "SteerableResNet"]
