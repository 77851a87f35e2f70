"""Internal: loading a config's trained model, and running it on a test set or on image files."""

from ._evaluator import ClassifierEvaluator
from ._explainer import Explainer
from ._loading import LoadedModel, build_model, load_model
from ._pictures import as_picture, caption
from ._pipeline_samples import pipeline_samples
from ._predictor import Predictor
from ._suite_steps import Distort
from ._suites import (
    measure_imagenet_e,
    measure_imagenet_x,
    measure_pd_set,
    measure_perspective,
    measure_quarter_turns,
    measure_rotation,
    measure_rotoscale,
    measure_tilt,
    use_imagenet_e,
)
from ._weights import load_weights, pretrained_weights, read_checkpoint, require_some_match

__all__ = [
    "ClassifierEvaluator",
    "Distort",
    "Explainer",
    "LoadedModel",
    "Predictor",
    "as_picture",
    "build_model",
    "caption",
    "load_model",
    "load_weights",
    "measure_imagenet_e",
    "measure_imagenet_x",
    "measure_pd_set",
    "measure_perspective",
    "measure_quarter_turns",
    "measure_rotation",
    "measure_rotoscale",
    "measure_tilt",
    "pipeline_samples",
    "pretrained_weights",
    "read_checkpoint",
    "require_some_match",
    "use_imagenet_e",
]
