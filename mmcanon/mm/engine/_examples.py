"""Picking, from a validation, the images that a report shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmcanon.evaluation import score_ranking, squared_distances
from mmcanon.files import image_size, read_image
from mmcanon.geometry import Pose
from mmcanon.mm.inference import as_picture, caption
from mmcanon.reports import Exhibit, Gallery, draw_heads

_SHOWN = 12
_SHOWN_CROWDS = 6
_MOST_QUERIES = 1000  # to search for mistakes
_SIDE = 256
_JUNK = -1


@dataclass
class _Seen:
    sample: Any
    image: Tensor | None = None

    @property
    def path(self) -> str:
        return str(self.sample.get("img_path", ""))


@dataclass
class Examples:
    """Watches one validation, and holds on to the pixels of only those images that may be shown."""

    model: nn.Module
    classes: Sequence[str]
    total: int
    count: int = 0
    degrees: list[float] = field(default_factory=list)
    _wrong_count: int | None = None
    _wrong: list[_Seen] = field(default_factory=list)
    _posed: list[_Seen] = field(default_factory=list)
    _crowds: list[_Seen] = field(default_factory=list)
    _people: list[_Seen] = field(default_factory=list)

    def add(self, images: Sequence[Tensor], samples: Sequence[Any]) -> None:
        for image, sample in zip(images, samples, strict=True):
            if "candidate_scores" in sample:
                self._crowds.append(_Seen(sample.cpu()))
            elif "embedding" in sample:
                self._people.append(_Seen(sample.cpu()))
            elif "pred_score" in sample and "gt_label" in sample:
                self._wrong_count = self._wrong_count or 0
                if set(sample.pred_label.tolist()) != set(sample.gt_label.tolist()):
                    self._wrong_count += 1
                    self._wrong.append(_Seen(sample.cpu(), image.clone()))
            if "pred_pose" in sample:
                self.degrees.append(sample.pred_pose.degrees.item())
                if self.count % -(-self.total // _SHOWN) == 0:
                    self._posed.append(_Seen(sample.cpu(), image.clone()))
            self.count += 1
        self._wrong = sorted(self._wrong, key=_error, reverse=True)[:_SHOWN]

    def mistakes(self) -> Gallery | None:
        """None for a model of another kind."""
        if self._crowds:
            return self._miscounts()
        if self._people:
            return self._mismatches()
        if self._wrong_count is None:
            return None
        note = f"The model got {self._wrong_count:,} of {self.count:,} validation images wrong."
        advice = " It was surest of these. Look for wrong labels, and for classes that look alike."
        return Gallery(note + advice * bool(self._wrong), [self._misnamed(seen) for seen in self._wrong])

    def poses(self) -> Gallery | None:
        exhibits = []
        for seen in self._posed:
            pose: Pose = seen.sample.pred_pose
            before = self._as_packed(seen)
            text = f"{caption(pose)}, confidence {seen.sample.pose_confidence:.2f}"
            exhibits.append(Exhibit([before, pose.inverse().warp_image(before)], text, _name(seen.path)))
        note = "Each pair shows a validation image as it came, and as the canonicalizer turned it for the classifier."
        return Gallery(note, exhibits) if exhibits else None

    def _misnamed(self, seen: _Seen) -> Exhibit:
        def name(label: int) -> str:
            return str(self.classes[label] if 0 <= label < len(self.classes) else label)

        sample = seen.sample
        said = ", ".join(f"{name(label)} ({sample.pred_score[label]:.0%})" for label in sample.pred_label.tolist())
        truth = ", ".join(map(name, sample.gt_label.tolist()))
        picture = read_image(seen.path, _SIDE) if Path(seen.path).is_file() else self._as_packed(seen)
        return Exhibit([picture], f"Predicted: {said or 'nothing'}\nLabel: {truth or 'nothing'}", _name(seen.path))

    def _miscounts(self) -> Gallery:
        model: Any = self.model
        threshold = model.stored_threshold.item() if model.threshold is None else model.threshold

        def found(seen: _Seen) -> Tensor:
            return seen.sample.candidate_points[seen.sample.candidate_scores > threshold]

        def miss(seen: _Seen) -> int:
            return abs(len(found(seen)) - len(seen.sample.gt_points))

        exhibits = []
        for seen in sorted(filter(miss, self._crowds), key=miss, reverse=True)[:_SHOWN_CROWDS]:
            image = read_image(seen.path, 3 * _SIDE)
            points = (found(seen).numpy() + 0.5) * len(image) / image_size(seen.path)[0] - 0.5
            text = f"Counted {len(points):,}, where {len(seen.sample.gt_points):,} are labelled"
            exhibits.append(Exhibit([np.asarray(draw_heads(image, points))], text, _name(seen.path)))
        note = "These validation images are counted worst. Each dot is a head that the model found."
        return Gallery(note if exhibits else "Every validation image was counted exactly.", exhibits, is_wide=True)

    def _mismatches(self) -> Gallery | None:
        queries = [seen for seen in self._people if seen.sample.get("is_query")]
        gallery = [seen for seen in self._people if not seen.sample.get("is_query") and _identity(seen) != _JUNK]
        if not queries or not gallery:
            return None
        queries = queries[:: -(-len(queries) // _MOST_QUERIES)]
        sides = queries, gallery
        distances = squared_distances(
            *(torch.stack([seen.sample.embedding for seen in side]).numpy() for side in sides)
        )
        labels: list[Any] = [np.array([*map(_identity, side)]) for side in sides]
        if all(seen.sample.get("camera") is not None for seen in self._people):
            labels += [np.array([seen.sample.camera for seen in side]) for side in sides]
        ranking, exhibits = score_ranking(distances, *labels), []
        for place in np.argsort(-ranking.first_ranks, kind="stable")[:_SHOWN]:
            query, rank = ranking.queries[place], ranking.first_ranks[place]
            if rank > 1:
                is_same = labels[1] == labels[0][query]
                is_match = is_same & (labels[3] != labels[2][query]) if len(labels) == 4 else is_same
                nearest = (gallery[np.where(kept, distances[query], np.inf).argmin()] for kept in (~is_same, is_match))
                pictures = [read_image(seen.path, _SIDE) for seen in (queries[query], *nearest)]
                exhibits.append(
                    Exhibit(pictures, f"The right person comes at rank {rank:,}", _name(queries[query].path))
                )
        note = "Each row of three shows a query, the wrong person who was ranked first, and the nearest true match."
        return Gallery(note if exhibits else "Every query found the right person first.", exhibits)

    def _as_packed(self, seen: _Seen) -> np.ndarray:
        assert seen.image is not None
        return np.ascontiguousarray(as_picture(seen.image, self.model))


def _error(seen: _Seen) -> float:
    """How sure the model was of a wrong label, or of the absence of a right one."""
    scores, said, truth = seen.sample.pred_score, seen.sample.pred_label.tolist(), seen.sample.gt_label.tolist()
    wrong = [scores[label].item() for label in said if label not in truth]
    return max(wrong or [1 - scores[label].item() for label in truth if label not in said])


def _identity(seen: _Seen) -> int:
    return int(seen.sample.gt_label)


def _name(path: str) -> str:
    return "/".join(Path(path).parts[-2:])
