"""Internal: finding an MM config, and completing it for the user's data."""

from ._classes import count_classes, lacks_class_count, use_trained_classes
from ._flags import TrainFlags
from ._loading import LOADERS, leaf_configs, load_config, use_our_loader
from ._parts import type_name
from ._schedule import in_whole_steps
from ._size import training_size
from ._timm import timm_class_names, timm_config
from ._trained_scale import use_trained_scale

__all__ = [
    "LOADERS",
    "TrainFlags",
    "count_classes",
    "in_whole_steps",
    "lacks_class_count",
    "leaf_configs",
    "load_config",
    "timm_class_names",
    "timm_config",
    "training_size",
    "type_name",
    "use_our_loader",
    "use_trained_classes",
    "use_trained_scale",
]
