"""Models for MMPretrain."""

from mmcanon.canon import GroupResNet, PolarScorer, RotoScaleResNet, SteerableResNet
from mmcanon.registry import MODELS

from . import _escnn_scorer, _feature_scorer, _orbit_scorer  # noqa: F401
from ._canon_classifier import CanonClassifier
from ._canonicalizer_neck import NECK_USAGE, CanonicalizerNeck
from ._invariant_resnet import InvariantResNet
from ._mobius_preprocessor import HomographyDataPreprocessor, MobiusDataPreprocessor
from ._timm_backbone import TimmBackbone

__all__ = [
    "NECK_USAGE",
    "CanonClassifier",
    "CanonicalizerNeck",
    "HomographyDataPreprocessor",
    "InvariantResNet",
    "MobiusDataPreprocessor",
    "TimmBackbone",
]

MODELS.register_module(module=GroupResNet)
MODELS.register_module(module=PolarScorer)
MODELS.register_module(module=RotoScaleResNet)
MODELS.register_module(module=SteerableResNet)
