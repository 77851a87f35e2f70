"""Internal: loading a config's trained model, and running it on a test set or on image files."""

from ._evaluator import ClassifierEvaluator, MetricEvaluator
from ._explainer import Explainer
from ._pictures import as_picture, caption, pipeline_samples
from ._runs import Run, find_checkpoint, open_run
from ._trained import TrainedModel, build_model
from ._weights import load_weights, pretrained_weights, read_checkpoint, require_some_match
