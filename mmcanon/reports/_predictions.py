"""What `mmcanon predict` writes for each kind of model."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmcanon.canon import pose_cells
from mmcanon.errors import InputError
from mmcanon.files import PREDICTIONS_MARK, EarlierRun, read_image, write_csv, write_image
from mmcanon.geometry import Pose

from ._matches_page import save_matches_page
from ._panels import Panel, draw_heads, save_panels

_PICTURE_SIDE = 480
_HEADERS = {
    "counts.csv": ["image", "count"],
    "points.csv": ["image", "x", "y", "score"],
    "labels.csv": ["image", "label", "score", "angle", "scale", "confidence"],
    "matches.csv": ["query", "rank", "match", "similarity"],
}
_MATCHES_PAGE = "matches.html"
_FILES = (*_HEADERS, _MATCHES_PAGE)


class CrowdReport:
    def __init__(self) -> None:
        self._heads: dict[Path, np.ndarray] = {}

    def add(self, image: Path, sample: Any) -> None:
        points, scores = (values.cpu().double().numpy() for values in (sample.pred_points, sample.pred_scores))
        self._heads[image] = np.column_stack([points.round(2), scores.round(4)])

    def draw(self, image: Path, sample: Any, target: Path) -> None:
        write_image(target, draw_heads(read_image(image), self._heads[image][:, :2]))

    def write(self, out: Path) -> str:
        counts = {image: len(heads) for image, heads in self._heads.items()}
        points = ([image, *head] for image, heads in self._heads.items() for head in heads.tolist())
        _write(out / "counts.csv", counts.items())
        _write(out / "points.csv", points)
        return f"Counted {sum(counts.values())} people in {len(counts)} images. See {out / 'counts.csv'}"


class ClassReport:
    """One row for each label of an image. The pose columns stay empty without a canonicalizer."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes
        self._answers: dict[Path, Sequence[tuple[object, object]]] = {}
        self._poses: dict[Path, tuple[Pose, float]] = {}

    def add(self, image: Path, sample: Any) -> None:
        self._answers[image] = self._labels(sample) or [("", "")]
        if "pred_pose" in sample:
            self._poses[image] = sample.pred_pose, sample.pose_confidence

    def draw(self, image: Path, sample: Any, target: Path) -> None:
        caption = ", ".join(f"{score:.0%} {name}" for name, score in self._labels(sample))
        panels = [Panel(read_image(image, _PICTURE_SIDE), caption).fitted()]
        if (pose := sample.get("pred_pose")) is not None:
            caption = f"undoing {pose.degrees.item():.0f}°, \N{MULTIPLICATION SIGN}{pose.scale.item():.2f}"
            panels.append(Panel(pose.inverse().warp_image(panels[0].image), caption))
        save_panels(target, panels, len(panels))

    def write(self, out: Path) -> str:
        cells: dict[str, Sequence[object]] = dict.fromkeys(_HEADERS["labels.csv"][3:], [""] * len(self._answers))
        if self._poses:
            poses, confidence = zip(*self._poses.values(), strict=True)
            cells = pose_cells(Pose.cat(poses), confidence)
        images = zip(self._answers.items(), *cells.values(), strict=True)
        rows = ([image, *answer, *pose] for (image, answers), *pose in images for answer in answers)
        write_csv(out / "labels.csv", [*_HEADERS["labels.csv"][:3], *cells], rows)
        return f"Classified {len(self._answers)} images. See {out / 'labels.csv'}"

    def _labels(self, sample: Any) -> list[tuple[str | int, float]]:
        return [
            (self._classes[label] if label < len(self._classes) else label, round(sample.pred_score[label].item(), 4))
            for label in sample.pred_label.tolist()
        ]


def report_for(sample: Any, classes: Sequence[str]) -> CrowdReport | ClassReport:
    if hasattr(sample, "pred_points"):
        return CrowdReport()
    if hasattr(sample, "pred_score") and hasattr(sample, "pred_label"):
        return ClassReport(classes)
    if hasattr(sample, "embedding"):
        raise InputError("A re-identification model needs images to search: name them with --gallery")
    raise InputError("This config's model neither counts nor classifies, so there is nothing to predict")


def write_matches(
    out: Path, matches: Mapping[Path, Sequence[tuple[Path, float]]], gallery_size: int, with_page: bool
) -> str:
    """`matches` holds each query's nearest images, with their similarities."""
    rows = (
        [query, rank, image, round(similarity, 4)]
        for query, found in matches.items()
        for rank, (image, similarity) in enumerate(found, start=1)
    )
    _write(shown := out / "matches.csv", rows)
    if with_page:
        save_matches_page(shown := out / _MATCHES_PAGE, matches, gallery_size)
    queries = "1 query" if len(matches) == 1 else f"{len(matches)} queries"
    return f"Searched {gallery_size} images for {queries}. See {shown}"


def require_no_foreign_files(out: Path) -> None:
    """A user's own tables and pictures stay where they are."""
    own = [path for path in (*(out / name for name in _FILES), *out.glob("pictures/*")) if path.exists()]
    if own and not (out / PREDICTIONS_MARK).exists():
        raise InputError(f"{own[0]} is not an earlier prediction; choose another --out")


def make_room(out: Path) -> None:
    """Earlier predictions may have been corrected, so none is overwritten."""
    earlier = EarlierRun(out)
    earlier.move(*(out / name for name in (*_FILES, "pictures")))
    if earlier.note:
        print(earlier.note)
    (out / PREDICTIONS_MARK).touch()


def _write(path: Path, rows: Iterable[Iterable[object]]) -> None:
    write_csv(path, _HEADERS[path.name], rows)
