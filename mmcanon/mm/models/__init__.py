"""Models for MMPretrain."""

from . import _scorers
from ._canon_classifier import CanonClassifier
from ._canonicalizer_neck import NECK_USAGE, CanonicalizerNeck
from ._invariant_resnet import InvariantResNet
from ._mobius_preprocessor import HomographyDataPreprocessor, MobiusDataPreprocessor
from ._scorer_backbone import ScorerBackbone
from ._timm_backbone import TimmBackbone
