"""Finding the same individual again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._task import Task


@dataclass(frozen=True)
class Embedding:
    """A re-identification model's answer for one image: a unit vector, so a dot product is a cosine similarity."""

    embedding: np.ndarray


class Reidentify(Task):
    searches = True
    trained_settings = ("last_stride",)
    measures_its_backbone = True
    tests_without_classes = True

    def needs_feature_map(self, model: dict[str, Any]) -> bool:
        return (model.get("head") or {}).get("stripes", 1) > 1

    def prediction(self, sample: Any, classes: Sequence[str]) -> Embedding:
        return Embedding(sample.embedding.cpu().numpy())
