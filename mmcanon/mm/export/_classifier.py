"""Which trained models can be exported."""

from mmengine.config import Config
from mmpretrain.models import ImageClassifier

from mmcanon.errors import InputError
from mmcanon.mm.inference import LoadedModel, load_model


def exportable_classifier(config: Config, checkpoint: str) -> LoadedModel:
    """On the CPU, and with no weight left random."""
    loaded = load_model(config, checkpoint, "cpu")
    if not isinstance(loaded.model, ImageClassifier):
        kind = type(loaded.model).__name__
        raise InputError(f"Only a classifier with one head can be exported, and this is a {kind}")
    if loaded.untrained:
        raise InputError(f"{checkpoint} has no canonicalizer: train one, or export with a plain config")
    return loaded
