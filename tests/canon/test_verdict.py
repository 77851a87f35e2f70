import pytest
import torch

from mmcanon.canon import Canonicalizer, PolarScorer, Scorer, judge
from tests.support import fit_to_upright_specimens, random_turns, specimen_batch


class FollowsTheLight(Scorer):
    """Perfectly consistent, and blind to the subject: up is where the outer ring is brightest."""

    def __init__(self):
        super().__init__(bins=72, input_size=32, continuous=True)

    def score(self, views):
        y, x = torch.arange(32.0)[:, None] - 15.5, torch.arange(32.0) - 15.5
        ring, angles = views.mean(dim=1) * (torch.hypot(y, x) > 13), torch.arange(72) * torch.pi / 36
        return -(ring * y).sum(dim=(1, 2))[:, None] * angles.cos() - (ring * x).sum(dim=(1, 2))[:, None] * angles.sin()


class AlwaysUpright(FollowsTheLight):
    def score(self, views):
        return 50 * torch.eye(72)[:1].expand(len(views), -1)


def lit_from_above(images):
    return images + torch.linspace(1, -1, 64)[:, None]


@pytest.fixture
def clutter():
    return lit_from_above(0.5 * torch.nn.functional.interpolate(torch.randn(200, 3, 16, 16), 64, mode="bicubic"))


def test_a_scorer_that_follows_the_background_fails_and_one_that_sees_the_subject_passes():
    moths = specimen_batch(random_turns(100).degrees)
    verdict = judge(Canonicalizer(FollowsTheLight()), lit_from_above(moths).split(32))
    assert verdict.found is False
    assert "following the background" in verdict.evidence
    fit_to_upright_specimens(seeing := Canonicalizer(PolarScorer(width=8), turned_copies=1))
    assert judge(seeing, moths.split(32)).found
    assert seeing.training


def test_without_a_common_subject_the_photographers_are_the_witness(clutter):
    canonicalizer, sideways = Canonicalizer(FollowsTheLight()), [clutter.rot90(1, (2, 3))]
    assert judge(canonicalizer, [clutter]).found
    assert judge(canonicalizer, sideways).found is False
    assert judge(canonicalizer, sideways, mostly_upright=False).found is None
    assert judge(canonicalizer, [clutter], is_unseen=torch.zeros(200, dtype=torch.bool)).found is None
    assert judge(canonicalizer, [clutter[:10]]).found is None


def test_always_answering_upright_does_not_pass(clutter):
    assert judge(Canonicalizer(AlwaysUpright()), [clutter]).found is False
