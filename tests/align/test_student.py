"""When a student reads a large set."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from rich.progress import Progress

from mmcanon.align import Settings, _student, batches
from mmcanon.canon import FeatureScorer, Fit, PolarScorer, PolarStudent, PoseRow, Verdict
from mmcanon.canon.fitting import _from_teacher
from mmcanon.geometry import Pose
from tests.landmark_models import red_is_up, spotted
from tests.support import arc

SETTINGS = Settings(Path(), "features")
ANGLES = torch.rand(130, generator=torch.Generator().manual_seed(0)) * math.tau


class Views:
    """Made on demand, as a video's are."""

    def __len__(self):
        return len(ANGLES)

    def __getitem__(self, row):
        return (Pose(ANGLES[row]).warp_batch(spotted(48, 48, row)[None])[0].permute(1, 2, 0) * 255).byte().numpy()


@pytest.fixture
def fit_with(monkeypatch):
    """With a teacher whose answers are known. It gives the result, and the count and anchors of each of its fits."""
    small = _student.STUDENTS[0]._replace(kind=lambda: PolarStudent(width=4, input_size=32))
    monkeypatch.setattr(_student, "worthwhile_students", lambda *_: [small])
    monkeypatch.setattr(_student, "_SAMPLE", 60)
    monkeypatch.setattr(_student, "_CHECKED", 40)

    def run(upright="subject", found=True, muddled=False, known=None, **options):
        calls = []

        def fit_teacher(scorer, views, known, *_):
            calls.append((len(views), {row: views[row] for row in known}))
            teacher, images = red_is_up(), torch.cat([*batches(np.stack([views[row] for row in range(len(views))]))])
            reading = teacher.read(images.flip(0) if muddled else images)
            return Fit(teacher, upright, Verdict(found, ""), torch.arange(len(views)), reading)

        monkeypatch.setattr(_student, "fit_canonicalizer", fit_teacher)
        monkeypatch.setattr(
            _from_teacher, "_FROM_SCRATCH", replace(_from_teacher._FROM_SCRATCH, steps=5 if muddled else 40)
        )
        arguments = red_is_up().scorer, Views(), known or {}, SETTINGS, Path(), Progress(disable=True)
        return _student.fit_with_student(*arguments, **options), calls

    return run


def test_the_choice_follows_from_counts_and_the_size_of_the_backbone(backbone):
    default = FeatureScorer(turns=4, looks=1, pretrained=False)

    def names(count, scorer=default, settings=SETTINGS):
        return [student.name for student in _student.worthwhile_students(scorer, count, settings)]

    assert [names(count) for count in (1300, 2000, 10_000)] == [[], ["polar"], ["polar", "ResNet"]]
    assert names(10_000, settings=replace(SETTINGS, centre=True)) == []
    assert names(10_000, FeatureScorer(backbone)) == names(10_000, PolarScorer()) == []


def test_a_student_that_passes_is_used_and_rows_are_those_of_the_whole_set(fit_with):
    anchor = PoseRow(None, "", math.degrees(ANGLES[129]), 1.0, None, None)
    (canonicalizer, fit, note), ((count, anchors),) = fit_with(known={129: anchor}, count=5000)
    assert isinstance(canonicalizer.scorer, PolarStudent)
    assert "fitted on 61 images, and its polar student did the rest" in note
    assert count == 61
    np.testing.assert_array_equal(*anchors.values(), Views()[129])
    assert arc(fit.canonicalizer.decide(fit.reading).pose, Pose(ANGLES[fit.rows])).max() < 5
    views = np.stack([Views()[row] for row in range(20)])
    assert arc(canonicalizer.estimate_all(batches(views)).pose, Pose(ANGLES[:20])).max() < 15


def test_the_teacher_reads_what_the_student_is_unsure_of(fit_with, monkeypatch):
    monkeypatch.setattr(_student, "_SURE", 1.0)
    (_, fit, note), _ = fit_with()
    assert "but for 70 that it was unsure of" in note
    assert fit.rows.tolist() == list(range(130))
    assert arc(fit.canonicalizer.decide(fit.reading).pose, Pose(ANGLES)).max() < 5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"muddled": True}, "was not used, since only"),
        ({"found": False}, "no common pose"),
        ({"upright": "photo"}, "miss"),
    ],
)
def test_otherwise_the_teacher_is_fitted_on_the_whole_set(fit_with, options, cause):
    (canonicalizer, fit, note), calls = fit_with(**options, adjust=lambda fit: replace(fit, reason="adjusted"))
    assert canonicalizer is fit.canonicalizer
    assert ([count for count, _ in calls], fit.reason) == ([60, 130], "adjusted")
    assert cause in note


def test_a_video_keeps_the_fit_on_its_sample_if_no_student_is_used(fit_with):
    (canonicalizer, fit, _), calls = fit_with(found=False, count=5000)
    assert canonicalizer is fit.canonicalizer
    assert [count for count, _ in calls] == [60]
