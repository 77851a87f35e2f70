import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmcanon.canon import BootstrapRound, Canonicalizer, PolarScorer, PoseTable, Posterior, Prior
from mmcanon.canon._copies import random_copies
from mmcanon.errors import InputError
from mmcanon.geometry import Pose, disc, scale_spread
from tests.support import arc, fit_to_upright_specimens, specimen_batch

SCALES = [1.12**step for step in range(-5, 6)]


def bump(degrees, scale):
    angles = torch.arange(72) * math.tau / 72
    offsets = (torch.tensor(SCALES) / scale).log() / 0.12
    return (100 * (angles - math.radians(degrees)).cos() - offsets[:, None].square() / 2)[None]


@given(st.floats(-180, 180), st.floats(0.75, 1.3))
def test_the_peak_is_found_between_angles_and_between_scales(degrees, scale):
    pose, confidence = Posterior(bump(degrees, scale), scales=SCALES).peak()
    assert arc(pose, Pose.from_degrees(degrees)) < 0.05
    assert pose.scale.item() == pytest.approx(scale, rel=0.005)
    assert confidence > 0.999


def test_each_peak_has_its_own_scale():
    logits = torch.logaddexp(bump(20, 0.8) + math.log(3), bump(200, 1.2))
    peaks = Posterior(logits, scales=SCALES).peaks(2)
    found = [(pose.degrees.item(), pose.scale.item(), mass.item()) for pose, mass in peaks]
    assert found == [pytest.approx((20, 0.8, 0.75), abs=0.01), pytest.approx((-160, 1.2, 0.25), abs=0.01)]


def test_the_prior_is_minus_log_p_of_the_identity_and_moves_with_the_origin():
    logits = torch.randn(3, 11, 72)
    expected = -logits.flatten(1).log_softmax(dim=1).view_as(logits)
    torch.testing.assert_close(Prior().loss(Posterior(logits, scales=SCALES)), expected[:, 5, 0])
    origin = Pose.from_degrees([10.0] * 3, 1.12**2).inverse()
    moved = Prior().loss(Posterior(logits, origin=origin, scales=SCALES))
    torch.testing.assert_close(moved, expected[:, 7, 2], atol=1e-4, rtol=0)


def test_a_zoomed_out_copy_shows_no_edge_of_the_mask():
    grey = torch.from_numpy(disc((64, 64))).expand(64, 3, 64, 64)
    copies, pose = random_copies(grey, PolarScorer(width=1, scales=11), fill=torch.tensor(0.0))
    is_unframed = (copies > 0.9).flatten(1).all(dim=1)
    assert is_unframed[pose.scale < 0.9].float().mean() > 0.5
    assert (copies[..., 17:47, 17:47] > 0.99).all()


def test_the_polar_scorer_cannot_see_the_border_of_an_image_zoomed_out_by_a_quarter():
    scorer, images = PolarScorer(width=4, scales=5).eval(), torch.randn(2, 3, 128, 128)
    framed = torch.nn.functional.pad(images[..., 13:-13, 13:-13], (13,) * 4)
    torch.testing.assert_close(scorer(framed), scorer(images), atol=2e-3, rtol=0)


def test_a_trained_polar_scorer_follows_a_zoom():
    canonicalizer = Canonicalizer(PolarScorer(width=4, bins=24, scales=9), Prior(20), turned_copies=1)
    fit_to_upright_specimens(canonicalizer, steps=200, batches=4)
    unseen = specimen_batch([70] * 24, seed=1)
    with torch.no_grad():
        plain, near = (canonicalizer.eval()(Pose(0, zoom).warp_batch(unseen))[1] for zoom in (1, 1.2))
    assert (near.scale / plain.scale).median().item() == pytest.approx(1.2, rel=0.07)


def test_a_polar_scorer_with_scales_refuses_to_train_without_copies():
    with pytest.raises(InputError, match="turned_copies=1"):
        Canonicalizer(PolarScorer(width=1, scales=5))(specimen_batch([0, 0]))


@given(st.lists(st.floats(0.3, 3), min_size=1, max_size=8))
def test_corrections_never_add_up_past_the_bound(scales):
    table = PoseTable(["a"])
    for scale in scales:
        before = table[:]
        report = BootstrapRound(1, max_scale=1.4).apply(table, Pose([0.0], [scale]), torch.ones(1), torch.ones(1))
        torch.testing.assert_close(table[:].scale, (before.scale * scale).clamp(1 / 1.4, 1.4))
        torch.testing.assert_close(table[:].scale, (before @ report.corrections).scale)


def test_a_round_counts_zooms_as_moves_and_recentres_on_the_median_size():
    table, found = PoseTable(list("abc")), Pose([0.0] * 3, [1.0, 1.1, 1.32])
    report = BootstrapRound(1, recentre=True).apply(table, found, torch.ones(3), torch.ones(3))
    torch.testing.assert_close(table[:].scale, torch.tensor([1 / 1.1, 1, 1.2]))
    assert (report.moved, report.unchanged, report.scale_spread) == (2, 1, scale_spread(found))


def test_the_spread_of_scales_is_of_their_ratios():
    assert scale_spread(Pose(0, [1, 4])) == pytest.approx((2, math.log(2) ** 2))
