import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmcanon.canon import Canonicalizer, GroupResNet, PolarScorer, Posterior, Prior
from mmcanon.geometry import Pose
from tests.support import arc, specimen_batch


def von_mises(degrees, concentration, bins=72):
    angles = torch.arange(bins) * math.tau / bins
    return concentration * (angles - math.radians(degrees)).cos()[None]


@given(st.floats(-180, 180))
def test_the_peak_is_found_between_bins_and_across_the_seam(degrees):
    pose, confidence = Posterior(von_mises(degrees, 100)).peak()
    assert arc(pose, Pose.from_degrees(degrees)) < 0.05
    assert confidence > 0.999


def test_two_modes_are_not_averaged():
    pose, confidence = Posterior(torch.logaddexp(von_mises(20, 100) + math.log(3), von_mises(200, 100))).peak()
    assert pose.degrees.item() == pytest.approx(20, abs=0.01)
    assert confidence.item() == pytest.approx(0.75, abs=1e-3)


@pytest.mark.parametrize("bins", [36, 72, 100, 360])
def test_confidence_does_not_depend_on_the_bins(bins):
    assert Posterior(torch.zeros(1, bins)).peak()[1].item() == pytest.approx(45 / 360, abs=1e-5)
    assert Posterior(von_mises(0, 4, bins)).peak()[1].item() == pytest.approx(0.55, abs=0.01)


def test_a_discrete_pose_is_a_group_element_whose_gradient_wraps_around():
    logits = torch.tensor([[2.0, 0.0, 0.0, 0.0]], requires_grad=True)
    pose, _ = Posterior(logits, continuous=False).peak()
    pose.angle.sum().backward()
    assert pose.angle.item() == 0
    assert logits.grad[0, 1] > 0
    assert logits.grad[0, 3].item() == pytest.approx(-logits.grad[0, 1].item())


def test_the_default_prior_is_minus_log_p_of_the_identity():
    logits = torch.randn(5, 72)
    torch.testing.assert_close(Prior().loss(Posterior(logits)), -logits.log_softmax(dim=1)[:, 0])


def test_an_outlier_costs_no_more_than_a_uniform_guess_of_its_share():
    loss = Prior(outlier_share=0.2).loss(Posterior(von_mises(180, 100)))
    assert loss.item() == pytest.approx(-math.log(0.2 / 72))


def test_turned_copies_change_nothing_for_an_exactly_equivariant_scorer():
    scorer, images = GroupResNet(width=2, input_size=33), specimen_batch([10, 100, 230])
    plain, turning = Canonicalizer(scorer).estimate(images), Canonicalizer(scorer, turned_copies=2).estimate(images)
    torch.testing.assert_close(turning.prior_loss, plain.prior_loss, atol=1e-3, rtol=0)
    assert arc(turning.pose, plain.pose).max() < 1e-3


@pytest.mark.parametrize("end_to_end", [True, False])
def test_a_loss_on_the_aligned_image_reaches_the_scorer_only_end_to_end(end_to_end):
    aligned, _ = Canonicalizer(PolarScorer(width=4), end_to_end=end_to_end)(specimen_batch([10, 100]))
    assert aligned.requires_grad == end_to_end
