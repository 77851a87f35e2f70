"""Naming what an image shows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mmpretrain.models import ClsHead, ImageClassifier, MultiLabelClsHead
from torch import Tensor

from mmcanon.canon import pose_cells
from mmcanon.errors import InputError
from mmcanon.files import read_image, write_csv
from mmcanon.geometry import Pose
from mmcanon.reports import Gallery, Panel, save_panels

from ._task import SHOWN, SIDE, Exported, Framed, Mistakes, Output, Task, short_name

_PICTURE_SIDE = 480
_POSE_OUTPUTS = {
    "angle": Output("(batch,): how far the image is turned counter-clockwise, in degrees", 0.1),
    "scale": Output("(batch,): how far it is enlarged"),
    "confidence": Output("(batch,): in that pose, from 0 to 1"),
}
_PLACE_OUTPUTS = {
    "shift": Output("(batch, 2): how far right of and below the centre the subject is, as a share of the shorter side"),
    "mirror": Output("(batch,): 1 if the image is mirrored, else 0", 0),
}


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


class _WrongLabels(Mistakes):
    """Holds on to only those that may be shown."""

    def __init__(self, model: Any, classes: Sequence[str]) -> None:
        super().__init__(model, classes)
        self._count = self._wrong_count = 0
        self._wrong: list[tuple[Any, np.ndarray | None]] = []

    def add(self, sample: Any, packed_picture: Callable[[], np.ndarray]) -> None:
        if "pred_score" not in sample or "gt_label" not in sample:
            return
        self._count += 1
        if set(sample.pred_label.tolist()) != set(sample.gt_label.tolist()):
            self._wrong_count += 1
            has_file = Path(sample.get("img_path", "")).is_file()
            self._wrong.append((sample.cpu(), None if has_file else packed_picture()))
            self._wrong = sorted(self._wrong, key=lambda wrong: _error(wrong[0]), reverse=True)[:SHOWN]

    def gallery(self) -> Gallery | None:
        if not self._count:
            return None
        note = f"The model got {self._wrong_count:,} of {self._count:,} validation images wrong."
        if self._wrong:
            note += " It was surest of these. Look for wrong labels, and for classes that look alike."
        return Gallery(note, [self._exhibit(*wrong) for wrong in self._wrong])

    def _exhibit(self, sample: Any, picture: np.ndarray | None) -> Panel:
        answers = (_named(index, sample.pred_score, self.classes) for index in sample.pred_label.tolist())
        said = ", ".join(f"{name} ({score:.0%})" for name, score in answers)
        truth = ", ".join(str(_name(index, self.classes)) for index in sample.gt_label.tolist())
        picture = read_image(sample.img_path, SIDE) if picture is None else picture
        return Panel(picture, f"Predicted: {said or 'nothing'}\nLabel: {truth or 'nothing'}", path=short_name(sample))


class _ExportedClassifier(Exported):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.outputs = {"scores": Output("(batch, classes): probabilities")}

    def __call__(self, framed: Framed) -> tuple[Tensor, ...]:
        return self._answers(self.model.data_preprocessor({"inputs": framed.images})["inputs"])

    def _answers(self, inputs: Tensor) -> tuple[Tensor, ...]:
        return (self._scores(self.model(inputs)),)

    def _scores(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if isinstance(self.model.head, MultiLabelClsHead) else logits.softmax(dim=1)


class _ExportedWithPose(_ExportedClassifier):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        scorer = model.canonicalizer.scorer
        self.outputs |= _POSE_OUTPUTS | (_PLACE_OUTPUTS if scorer.locates else {})
        model.channels_last = False  # the runtime chooses its own layout
        model.requires_grad_(False)
        scorer.freeze_for_export()

    def differences(self, found: Mapping[str, np.ndarray], predictions: Sequence[Any]) -> dict[str, np.ndarray]:
        rows = [(one.scores, *self._pose_outputs(one.pose, one.confidence)) for one in predictions]
        columns = zip(self.outputs, zip(*rows, strict=True), strict=True)
        gaps = {name: found[name] - np.stack(column) for name, column in columns}
        return gaps | {"angle": (gaps["angle"] + 180) % 360 - 180}

    def _answers(self, inputs: Tensor) -> tuple[Tensor, ...]:
        model = self.model
        scores, pose, confidence = model.canonicalizer.mean_over_poses(
            inputs, model.top_poses, lambda pose: self._scores(model.head(model.features(inputs, pose)))
        )
        return scores, *self._pose_outputs(pose, confidence)

    def _pose_outputs(self, pose: Pose, confidence: Any) -> tuple[Any, ...]:
        place = (pose.shift, pose.mirror.float()) if "shift" in self.outputs else ()
        return pose.degrees, pose.scale, confidence, *place


class Classify(Task):
    mistakes = _WrongLabels
    classifies = True
    trained_settings = ("classifier_size", "canonicalizer.scorer.input_size", "canonicalizer.scorer.margin")

    def prediction(self, sample: Any, classes: Sequence[str]) -> Classification:
        if "pred_score" not in sample:
            raise InputError("Only a classifier with one head can predict")
        scores = sample.pred_score.float().cpu().numpy()
        label, score = _named(int(scores.argmax()), scores, classes)
        labels = [_named(index, scores, classes) for index in sample.pred_label.tolist()]
        return Classification(label, score, labels, scores, sample.get("pred_pose"), sample.get("pose_confidence"))

    def exported(self, model: Any) -> Exported:
        head = getattr(model, "head", None)
        if not isinstance(model, ImageClassifier) or not isinstance(head, ClsHead | MultiLabelClsHead):
            raise InputError(f"Only a classifier with one head can be exported, not this {type(model).__name__}")
        return _ExportedWithPose(model) if hasattr(model, "canonicalizer") else _ExportedClassifier(model)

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

    def next_steps(self, model: Any, run: str, folder: Callable[[str], str]) -> dict[str, str]:
        steps = {"Run it on a folder of images": f"mmcanon predict {run} {folder('images')}"}
        if isinstance(getattr(model, "head", None), ClsHead):
            steps["See how it copes with turned images"] = f"mmcanon robustness {run}"
        if isinstance(model, ImageClassifier):
            steps["Export it as an ONNX file"] = f"mmcanon export model {run}"
        return steps


def _name(index: int, classes: Sequence[str]) -> str | int:
    return classes[index] if 0 <= index < len(classes) else index


def _named(index: int, scores: Any, classes: Sequence[str]) -> tuple[str | int, float]:
    return _name(index, classes), scores[index].item()


def _error(sample: Any) -> float:
    """How sure the model was of a wrong label, or of the absence of a right one."""
    scores, said, truth = sample.pred_score, sample.pred_label.tolist(), sample.gt_label.tolist()
    wrong = [scores[label].item() for label in said if label not in truth]
    return max(wrong or [1 - scores[label].item() for label in truth if label not in said])
