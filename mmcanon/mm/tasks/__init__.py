"""Internal: what differs between classifiers, counters and re-identification models. Other code asks the task."""

from typing import Any

from mmengine.registry import MODELS, DefaultScope
from mmpretrain.models import BaseClassifier

from ._classify import Classification, Classify
from ._crowd import Count, CountHeads
from ._reid import Embedding, Reidentify
from ._task import SHOWN, Framed, Task, short_name


def task_of(model: Any) -> Task:
    """Of a model or of its config. Our models declare a `task`, and MMPretrain's classifiers classify."""
    kind = model.get("type") if isinstance(model, dict) else type(model)
    if isinstance(kind, str):
        with DefaultScope.overwrite_default_scope("mmpretrain"), MODELS.switch_scope_and_registry(None) as registry:
            kind = registry.get(kind)
    if isinstance(kind, type) and issubclass(kind, BaseClassifier):
        return Classify()
    declared = getattr(kind, "task", None)
    return declared if isinstance(declared, Task) else Task()
