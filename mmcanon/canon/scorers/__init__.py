"""Networks that score every turn of an image, such that turning the image shifts the scores."""

from ._base import Reading, Scorer, middle_square, require_positive, round_view
from ._escnn import EscnnScorer
from ._feature_heads import AngleHead, as_logits, centre_and_radius, turned
from ._features import FeatureScorer, as_place
from ._field_conv import float32_on_cpu
from ._group import GroupResNet, group_body
from ._on_backbone import IMAGENET_MEAN, IMAGENET_STD, BackboneScorer
from ._orbit import OrbitScorer
from ._polar import PolarScorer, polar_grid
from ._rotoscale import RotoScaleResNet
from ._scene import SceneScorer
from ._steerable import SteerableResNet

__all__ = [
    "IMAGENET_MEAN",
    "IMAGENET_STD",
    "AngleHead",
    "BackboneScorer",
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
    "as_logits",
    "as_place",
    "centre_and_radius",
    "float32_on_cpu",
    "group_body",
    "middle_square",
    "polar_grid",
    "require_positive",
    "round_view",
    "turned",
]
