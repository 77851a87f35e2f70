"""What a task declares."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.reports import Gallery

SHOWN = 12  # pictures in a gallery of the training report
SIDE = 256


class Mistakes:
    """Watches a validation, and picks the images that the training report shows."""

    def __init__(self, model: Any, classes: Sequence[str]) -> None:
        self.model, self.classes = model, classes
        self.samples: list[Any] = []

    def add(self, sample: Any, packed_picture: Callable[[], np.ndarray]) -> None:
        """`packed_picture` gives the image as the model saw it, for a sample without a file."""
        self.samples.append(sample.cpu())

    def gallery(self) -> Gallery | None:
        return None


class Framed(NamedTuple):
    """Images as the test pipeline leaves them. What lay (x, y) from a photo's corner is at scale * that + shift."""

    images: Tensor
    scale: Tensor
    shift: Tensor


class Output(NamedTuple):
    meaning: str
    tolerance: float = 1e-3  # how far an exported file may be from `predict`


class Exported:
    """What an exported file computes from prepared images. Making one readies the model for tracing."""

    outputs: dict[str, Output]

    def __init__(self, model: Any) -> None:
        self.model = model

    def __call__(self, framed: Framed) -> tuple[Tensor, ...]:
        raise NotImplementedError

    def differences(self, found: Mapping[str, np.ndarray], predictions: Sequence[Any]) -> dict[str, np.ndarray]:
        """Between each of a file's outputs for a batch, and what `predict` returns for its images."""
        return {name: found[name] - [getattr(one, name) for one in predictions] for name in found}


class Robustness(NamedTuple):
    """How `mmcanon robustness` scores a model that gives no class scores."""

    metric: dict[str, Any]
    figures: tuple[str, ...]  # the main one first
    is_changed: Callable[[Mapping[str, Any]], bool] = lambda sample: True  # whether this test image is distorted


class Task:
    """These defaults stand for a model that predicts nothing, such as a self-supervised one."""

    mistakes = Mistakes
    classifies = False  # it gives class scores, so it can be explained, and measured with every suite
    robustness: Robustness | None = None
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

    def exported(self, model: Any) -> Exported:
        raise InputError("This model neither classifies, counts nor re-identifies, so there is nothing to export")

    def draw(self, image: Path, prediction: Any, target: Path) -> None:
        raise NotImplementedError

    def write_tables(self, out: Path, predictions: Mapping[Path, Any]) -> str:
        """Returns a line for the console."""
        raise NotImplementedError

    def next_steps(self, model: Any, run: str, folder: Callable[[str], str]) -> dict[str, str]:
        """The commands for a trained run, by what they are for. `folder` gives that of 'images', 'query' and so on."""
        return {}


def short_name(sample: Any) -> str:
    return "/".join(Path(str(sample.get("img_path", ""))).parts[-2:])
