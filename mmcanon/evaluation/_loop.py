"""The pass over a test set that every suite makes."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.geometry import Pose


class Prediction(NamedTuple):
    """What a model says of a batch of images.

    Attributes:
        scores: The (n, classes) scores, as logits or probabilities.
        pose: The n poses that a canonicalized model found, or None.
    """

    scores: Tensor
    pose: Pose | None = None


Predict = Callable[[Any], Tensor | Prediction]
Batches = Iterable[tuple[Any, Tensor]]


class Outputs(NamedTuple):
    """What a model said of a whole test set. `poses` is empty if it gives none."""

    top5: Tensor  # (n, up to 5) classes, the likeliest first
    labels: Tensor
    poses: Pose

    @property
    def top1(self) -> Tensor:
        return self.top5[:, 0]

    @property
    def correct(self) -> Tensor:
        return self.top1 == self.labels

    def accuracies(self) -> dict[str, float]:
        return {"top1": percent(self.correct), "top5": percent((self.top5 == self.labels[:, None]).any(dim=1))}


@torch.no_grad()
def evaluate(predict: Predict, batches: Batches) -> Outputs:
    """Of classes with equal scores, the first wins."""
    top5, labels, poses = [], [], [Pose([])]
    for images, batch_labels in batches:
        output = predict(images)
        scores, pose = output if isinstance(output, Prediction) else Prediction(output)
        top5 += torch.as_tensor(scores).argsort(dim=1, descending=True, stable=True)[:, :5].tolist()
        labels += torch.as_tensor(batch_labels).tolist()
        if pose is not None:
            poses.append(pose.to("cpu"))
    if not labels:
        raise InputError("The test set is empty")
    return Outputs(torch.tensor(top5), torch.tensor(labels), Pose.cat(poses))


def percent(hits: Tensor) -> float:
    return 100 * int(hits.sum()) / hits.numel()


def percent_unchanged(passes: Iterable[Outputs]) -> float:
    """The share of images that get the same answer in all passes."""
    answers = torch.stack([outputs.top1 for outputs in passes])
    return percent((answers == answers[0]).all(dim=0))
