"""Networks that score every turn of an image, such that turning the image shifts the scores."""

from ._base import Scorer
from ._escnn import EscnnScorer
from ._group import GroupResNet
from ._orbit import OrbitScorer
from ._polar import PolarScorer
from ._rotoscale import RotoScaleResNet
from ._steerable import SteerableResNet

__all__ = ["EscnnScorer", "GroupResNet", "OrbitScorer", "PolarScorer", "RotoScaleResNet", "Scorer", "SteerableResNet"]
