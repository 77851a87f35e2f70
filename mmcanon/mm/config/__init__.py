"""Internal: finding an MM config, and completing it for the user's data."""

from ._classes import count_classes, lacks_class_count, use_trained_classes
from ._loading import LOADERS, leaf_configs, load_config, use_our_loader
from ._timm import timm_class_names, timm_config

__all__ = [
    "LOADERS",
    "count_classes",
    "lacks_class_count",
    "leaf_configs",
    "load_config",
    "timm_class_names",
    "timm_config",
    "use_our_loader",
    "use_trained_classes",
]
