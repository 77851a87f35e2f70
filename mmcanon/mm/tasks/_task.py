"""What a task declares."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmcanon.errors import InputError


class Task:
    """These defaults stand for a model that predicts nothing, such as a self-supervised one."""

    classifies = False  # it gives class scores, so it can be measured for robustness, explained and exported
    searches = False  # `mmcanon predict` needs a gallery
    predict_options: tuple[str, ...] = ()  # the model's settings that `mmcanon predict` has flags for
    trained_settings: tuple[str, ...] = ()  # those that hold no weights, and still must stay as in training

    backbone_strides: tuple[int, ...] | None = None  # of the feature maps that it takes in place of a vector
    measures_its_backbone = False  # so that no width need be set
    trains_on_crops = False  # and tests on whole images, whose size no step sets
    tests_without_classes = False  # the classes of its head serve only in training

    def needs_feature_map(self, model: dict[str, Any]) -> bool:
        """Whether the model of this config wants its backbone's last map unpooled."""
        return False

    def prediction(self, sample: Any, classes: Sequence[str]) -> Any:
        """What `predict` returns for one of the model's data samples."""
        raise InputError("This model neither classifies, counts nor re-identifies, so there is nothing to predict")

    def draw(self, image: Path, prediction: Any, target: Path) -> None:
        raise NotImplementedError

    def write_tables(self, out: Path, predictions: Mapping[Path, Any]) -> str:
        """Returns a line for the console."""
        raise NotImplementedError
