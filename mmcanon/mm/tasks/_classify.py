"""Naming what an image shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmcanon.canon import pose_cells
from mmcanon.errors import InputError
from mmcanon.files import read_image, write_csv
from mmcanon.geometry import Pose
from mmcanon.reports import Panel, save_panels

from ._task import Task

_PICTURE_SIDE = 480


@dataclass(frozen=True)
class Classification:
    """A classifier's answer for one image. A class that the checkpoint does not name goes by its number.

    Attributes:
        label: The likeliest class.
        score: Its probability.
        labels: Each predicted class with its probability. A multi-label model may predict several, or none.
        scores: The probability of every class.
        pose: How the image is turned, or None without a canonicalizer.
        confidence: How certain that pose is, from 0 to 1.
    """

    label: str | int
    score: float
    labels: list[tuple[str | int, float]]
    scores: np.ndarray
    pose: Pose | None
    confidence: float | None


class Classify(Task):
    classifies = True
    trained_settings = ("classifier_size",)

    def prediction(self, sample: Any, classes: Sequence[str]) -> Classification:
        if "pred_score" not in sample:
            raise InputError("Only a classifier with one head can predict")
        scores = sample.pred_score.float().cpu().numpy()
        label, score = _named(int(scores.argmax()), scores, classes)
        labels = [_named(index, scores, classes) for index in sample.pred_label.tolist()]
        return Classification(label, score, labels, scores, sample.get("pred_pose"), sample.get("pose_confidence"))

    def draw(self, image: Path, prediction: Classification, target: Path) -> None:
        caption = ", ".join(f"{score:.0%} {name}" for name, score in prediction.labels)
        panels = [Panel(read_image(image, _PICTURE_SIDE), caption).fitted()]
        if (pose := prediction.pose) is not None:
            caption = f"undoing {pose.degrees.item():.0f}°, \N{MULTIPLICATION SIGN}{pose.scale.item():.2f}"
            panels.append(Panel(pose.inverse().warp_image(panels[0].image), caption))
        save_panels(target, panels, len(panels))

    def write_tables(self, out: Path, predictions: Mapping[Path, Any]) -> str:
        """One row for each label of an image. The pose columns stay empty without a canonicalizer."""
        answers = list(predictions.values())
        cells: dict[str, Sequence[object]] = dict.fromkeys(["angle", "scale", "confidence"], [""] * len(answers))
        if answers[0].pose is not None:
            cells = pose_cells(Pose.cat([one.pose for one in answers]), [one.confidence for one in answers])
        rows = []
        for image, answer, *pose in zip(predictions, answers, *cells.values(), strict=True):
            labels = [(name, round(score, 4)) for name, score in answer.labels] or [("", "")]
            rows += [[image, *label, *pose] for label in labels]
        write_csv(out / "labels.csv", ["image", "label", "score", *cells], rows)
        return f"Classified {len(answers)} images. See {out / 'labels.csv'}"


def _named(index: int, scores: Any, classes: Sequence[str]) -> tuple[str | int, float]:
    return classes[index] if 0 <= index < len(classes) else index, scores[index].item()
