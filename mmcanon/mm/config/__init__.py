"""Internal: finding an MM config, and completing it for the user's data."""

from ._classes import count_classes, holding_out, use_trained_classes, use_trained_split
from ._flags import TrainFlags
from ._loading import LOADERS, apply_options, find_config, leaf_configs, load_config, use_our_loader
from ._overrides import MMENGINE_HOOKS, apply_overrides, require_overrides_kept, value_at
from ._parts import type_name
from ._schedule import in_whole_steps
from ._size import training_size
from ._stored import evaluation_loader, evaluation_pipeline, stored_config, stored_settings
from ._timm import timm_class_names, timm_config
