"""Internal: finding an MM config, and completing it for the user's data."""

from ._classes import count_classes, holding_out, use_trained_classes, use_trained_split
from ._flags import TrainFlags
from ._loading import LOADERS, apply_options, leaf_configs, load_config, use_our_loader
from ._overrides import MMENGINE_HOOKS, apply_overrides, require_overrides_kept
from ._parts import type_name
from ._schedule import in_whole_steps
from ._size import training_size
from ._stored import evaluation_loader, evaluation_pipeline, stored_config, stored_settings
from ._timm import timm_class_names, timm_config

__all__ = [
    "LOADERS",
    "MMENGINE_HOOKS",
    "TrainFlags",
    "apply_options",
    "apply_overrides",
    "count_classes",
    "evaluation_loader",
    "evaluation_pipeline",
    "holding_out",
    "in_whole_steps",
    "leaf_configs",
    "load_config",
    "require_overrides_kept",
    "stored_config",
    "stored_settings",
    "timm_class_names",
    "timm_config",
    "training_size",
    "type_name",
    "use_our_loader",
    "use_trained_classes",
    "use_trained_split",
]
