"""What `upright='auto'` makes of its evidence."""

import pytest
import torch

from mmcanon.canon import UnclearUprightError
from mmcanon.canon.fitting._anchors import Anchors
from mmcanon.canon.fitting._layout import Layout
from mmcanon.canon.fitting._upright import choose_upright
from mmcanon.geometry import Pose

COUNT = 64
ANY_WAY = torch.arange(COUNT) * 360 / COUNT
QUARTERS = 90.0 * (torch.arange(COUNT) % 4)
UPRIGHT = torch.zeros(COUNT)
PERCHED = torch.linspace(-90, 90, COUNT)[torch.arange(COUNT) * 27 % COUNT]
LEFT_OR_RIGHT = 90 + 180.0 * (torch.arange(COUNT) // 4 % 2)


class Answers:
    def __init__(self, degrees, is_sure, level):
        self.degrees, self.is_sure, self.level = degrees, is_sure, level

    def quarter_turns(self, rows):
        return Pose.from_degrees(self.degrees[rows]), torch.full((len(rows),), self.is_sure)

    def level_share(self, rows):
        return self.level


def choice(witness, headings, shared, count=COUNT, anchors=None):
    rows, angles = torch.arange(count), Pose.from_degrees(headings[:count]).angle
    found = choose_upright(witness, rows, Layout(angles, torch.ones(count), shared), Anchors(anchors or {}, rows))
    return found.upright, found.is_sideways


@pytest.mark.parametrize(
    ("witness", "headings", "shared", "expected"),
    [
        pytest.param(Answers(UPRIGHT, True, 1), ANY_WAY, 0.1, ("photo", False), id="photos of anything"),
        pytest.param(Answers(UPRIGHT, True, 1), PERCHED, 0.4, ("photo", False), id="birds"),
        pytest.param(Answers(UPRIGHT, True, 1), LEFT_OR_RIGHT, 0.5, ("photo", False), id="side views"),
        pytest.param(Answers(QUARTERS, True, 0.7), PERCHED + QUARTERS, 0.35, ("photo", True), id="sideways birds"),
        pytest.param(Answers(QUARTERS, True, 0.7), LEFT_OR_RIGHT + QUARTERS, 0.5, ("photo", True), id="sideways cars"),
        pytest.param(Answers(QUARTERS, True, 0.7), ANY_WAY, 0.1, ("photo", True), id="sideways photos"),
        pytest.param(Answers(UPRIGHT, True, 1), UPRIGHT, 0.45, ("subject", False), id="laid-out specimens"),
        pytest.param(Answers(QUARTERS, False, 0.5), ANY_WAY, 0.25, ("subject", False), id="fish from above"),
        pytest.param(Answers(QUARTERS, True, 0.2), QUARTERS + 45, 0.35, ("subject", False), id="slanted leaves"),
        pytest.param(Answers(UPRIGHT + 180, True, 0.8), ANY_WAY, 0.5, ("subject", False), id="a lit background"),
    ],
)
def test_the_choice_follows_the_evidence(witness, headings, shared, expected):
    assert choice(witness, headings, shared) == expected


@pytest.mark.parametrize(
    ("degrees", "shared", "count", "cause"),
    [(QUARTERS, 0.1, COUNT, "one kind"), (QUARTERS, 0.5, 4, "few"), (QUARTERS % 180, 0.5, COUNT, "neither")],
)
def test_unclear_evidence_is_refused(degrees, shared, count, cause):
    with pytest.raises(UnclearUprightError, match=cause):
        choice(Answers(degrees, False, 0.3), ANY_WAY, shared, count)


def test_slanted_anchors_are_headings_of_subjects():
    anchors = {row: 30 + 90 * row for row in range(6)}
    assert choice(Answers(UPRIGHT, True, 1), ANY_WAY, 0.1, anchors=anchors) == ("subject", False)
