"""The `mmcanon` scope. MMEngine imports this module when a config says `type='mmcanon.X'`."""

from mmengine import registry as _root

__all__ = [
    "DATASETS",
    "DATA_SAMPLERS",
    "HOOKS",
    "METRICS",
    "MODELS",
    "OPTIM_WRAPPERS",
    "RUNNERS",
    "TRANSFORMS",
    "VISUALIZERS",
]


def _child(parent: _root.Registry, *locations: str) -> _root.Registry:
    modules = [f"mmcanon.mm.{location}" for location in locations]
    return _root.Registry(parent.name, parent=parent, scope="mmcanon", locations=modules)


DATASETS = _child(_root.DATASETS, "datasets", "crowd.datasets", "reid")
DATA_SAMPLERS = _child(_root.DATA_SAMPLERS, "reid")
HOOKS = _child(_root.HOOKS, "engine")
METRICS = _child(_root.METRICS, "metrics", "crowd.validation", "reid")
MODELS = _child(_root.MODELS, "models", "crowd.models", "reid")
OPTIM_WRAPPERS = _child(_root.OPTIM_WRAPPERS, "engine")
RUNNERS = _child(_root.RUNNERS, "engine")
TRANSFORMS = _child(_root.TRANSFORMS, "transforms", "crowd.transforms")
VISUALIZERS = _child(_root.VISUALIZERS, "crowd.validation")
