"""A student learns a teacher's angles, and is checked against them."""

import math

import pytest
import torch

from mmcanon.canon import Canonicalized, Canonicalizer, FeatureScorer, PolarStudent, ResNetStudent, fit_scorer
from mmcanon.canon.fitting import Labels
from mmcanon.canon.fitting._from_teacher import _symmetry
from mmcanon.canon.fitting._task import Task
from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from tests.landmark_models import RedIsUp, red_is_up, spotted
from tests.support import arc


class RedIsAslant(RedIsUp):
    """Its common pose is 40 degrees from the subject's own axis."""

    def score(self, views):
        return super().score(views).roll(8, dims=1)


def spots(angles):
    return Pose(angles).warp_batch(torch.stack([spotted(48, 48, seed) for seed in range(len(angles))])) * 3


def small_fit(images, teacher, epochs=6, **options):
    torch.manual_seed(0)
    return fit_scorer(PolarStudent(width=4, input_size=32), images, teacher=teacher, epochs=epochs, **options)


@pytest.fixture(scope="module")
def angles():
    return torch.rand(190, generator=torch.Generator().manual_seed(0)) * math.tau


@pytest.fixture(scope="module")
def images(angles):
    return spots(angles)


def test_a_student_learns_a_common_pose_that_points_anywhere(images):
    fit = small_fit(images, Canonicalizer(RedIsAslant(), turns=4, min_confidence=0.1).eval())
    assert (fit.verdict.found, fit.upright, len(fit.rows)) == (True, "subject", 152)
    assert (fit.canonicalizer.turns, fit.canonicalizer.min_confidence, fit.leave_alone) == (4, 0.1, 1)
    fit.canonicalizer.turns, new = None, torch.arange(7.0)
    assert arc(fit.canonicalizer.estimate(spots(new)).pose, Pose(new + math.radians(40))).max() < 10


@pytest.mark.parametrize(("scorer", "label_offset"), [(RedIsUp, 0), (RedIsAslant, 40), (RedIsUp, 40)])
def test_mirrored_copies_keep_the_common_pose(scorer, label_offset, images, angles):
    teacher, labels = Canonicalizer(scorer()).eval(), angles + math.radians(label_offset)
    mirror = _symmetry(teacher, Task(images, "subject", {}, None, None, 0, print, None), torch.arange(190), labels)
    aligned = Pose(labels[:4]).inverse()
    plain, mirrored = (teacher.estimate(pose.warp_batch(images[:4])).pose for pose in (aligned, mirror @ aligned))
    assert mirror.mirror
    assert arc(plain, mirrored).max() < 3


def test_some_wrong_labels_do_no_harm_and_random_ones_fail_the_check(images, angles):
    rows, noise = torch.arange(190), angles.flip(0)
    is_wrong = rows % 8 == 0
    labels = Labels(rows, noise.where(is_wrong, angles), (~is_wrong).float(), rows >= 150)
    assert small_fit(images, red_is_up(), labels=labels).verdict.found
    verdict = small_fit(images, red_is_up(), epochs=1, labels=Labels(rows, noise, torch.ones(190), rows >= 150)).verdict
    assert verdict.found is False
    assert "32 unseen images" in verdict.evidence


def test_anchors_overrule_the_teacher_and_few_images_leave_the_student_unchecked(images, angles):
    anchors = {row: math.degrees(angles[row]) + 90 for row in range(32)}
    fit = small_fit(images[:32], red_is_up(), epochs=30, anchors=anchors)
    assert fit.verdict.found is None
    assert arc(fit.canonicalizer.estimate(images[-8:]).pose, Pose(angles[-8:] + math.pi / 2)).max() < 15


def test_the_student_of_a_cautious_teacher_leaves_upright_photos_alone_even_if_it_is_poor():
    tilted = spots((torch.rand(260) - 0.5) * 0.2)
    fit = small_fit(tilted[:200], red_is_up(leave_alone=2.0), epochs=1)
    assert fit.upright == "photo"
    assert fit.leave_alone >= 2
    assert (fit.canonicalizer.estimate(tilted[200:]).pose.angle == 0).float().mean() > 0.9


@pytest.mark.parametrize("build", [PolarStudent, lambda: ResNetStudent(input_size=32, pretrained=False)])
def test_a_students_file_needs_no_download_and_works_in_the_wrapper(build, images, tmp_path, monkeypatch):
    fit = fit_scorer(build(), images[:5], teacher=red_is_up(), epochs=1)
    fit.canonicalizer.save(tmp_path / "fast.safetensors")
    monkeypatch.setattr("mmcanon.backbones.fetching", None)
    loaded = Canonicalizer.load(tmp_path / "fast.safetensors")
    loaded.scorer.fetch_backbone()
    torch.testing.assert_close(loaded.read(images[:2]).logits, fit.canonicalizer.read(images[:2]).logits)
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 48 * 48, 3))
    wrapped = Canonicalized(model, tmp_path / "fast.safetensors", turns=2, mean=(0.5,) * 3, std=(0.25,) * 3).eval()
    torch.testing.assert_close(wrapped(images[:2]), wrapped(images[:2].rot90(2, (2, 3))))


def test_mistakes_are_named(images, backbone):
    with pytest.raises(InputError, match="needs a fitted Canonicalizer"):
        fit_scorer(PolarStudent(), images)
    with pytest.raises(InputError, match="has not been fitted"):
        fit_scorer(PolarStudent(), images, teacher=Canonicalizer(FeatureScorer(backbone)))
    with pytest.raises(InputError, match="cannot learn from a teacher"):
        fit_scorer(FeatureScorer(backbone), images, teacher=red_is_up())
