"""The `mmcanon` scope. MMEngine imports this module when a config says `type='mmcanon.X'`."""

from mmengine import registry as _root

__all__ = ["DATASETS", "HOOKS", "METRICS", "MODELS", "RUNNERS", "TRANSFORMS"]


def _child(parent: _root.Registry, location: str) -> _root.Registry:
    return _root.Registry(parent.name, parent=parent, scope="mmcanon", locations=[f"mmcanon.mm.{location}"])


DATASETS = _child(_root.DATASETS, "datasets")
HOOKS = _child(_root.HOOKS, "engine")
METRICS = _child(_root.METRICS, "metrics")
MODELS = _child(_root.MODELS, "models")
RUNNERS = _child(_root.RUNNERS, "engine")
TRANSFORMS = _child(_root.TRANSFORMS, "transforms")
