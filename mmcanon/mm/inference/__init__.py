"""Internal: loading a config's trained model, and running it on a test set or on image files."""

from ._evaluator import ClassifierEvaluator
from ._explainer import Explainer
from ._loading import build_model, trained_classifier
from ._pictures import as_picture, caption
from ._pipeline_samples import pipeline_samples
from ._predictor import Predictor
from ._suite_steps import Distort, Redirect
from ._weights import load_weights, pretrained_weights, read_checkpoint, require_some_match

__all__ = [
    "ClassifierEvaluator",
    "Distort",
    "Explainer",
    "Predictor",
    "Redirect",
    "as_picture",
    "build_model",
    "caption",
    "load_weights",
    "pipeline_samples",
    "pretrained_weights",
    "read_checkpoint",
    "require_some_match",
    "trained_classifier",
]
