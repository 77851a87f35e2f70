"""Internal: loading a config's trained model, and running it on a test set or on image files."""

from ._evaluator import ClassifierEvaluator, measure_rotation
from ._explainer import Explainer
from ._loading import LoadedModel, build_model, load_model
from ._pictures import as_picture, caption
from ._pipeline_samples import pipeline_samples
from ._predictor import Predictor
from ._weights import load_weights, pretrained_weights, read_checkpoint, require_some_match

__all__ = [
    "ClassifierEvaluator",
    "Explainer",
    "LoadedModel",
    "Predictor",
    "as_picture",
    "build_model",
    "caption",
    "load_model",
    "load_weights",
    "measure_rotation",
    "pipeline_samples",
    "pretrained_weights",
    "read_checkpoint",
    "require_some_match",
]
