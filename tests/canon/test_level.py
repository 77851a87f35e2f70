"""Levelling: a quarter turn, and then the slant from it."""

import pytest
import torch
from PIL import Image, ImageDraw
from torchvision.transforms.v2.functional import pil_to_tensor

from mmcanon.canon import Canonicalizer, PolarScorer
from mmcanon.canon.scorers import Reading
from mmcanon.canon.scorers._details import line_strengths


def peak_at(degrees, concentration=300.0, bins=360):
    return concentration * ((torch.arange(bins) * 360 / bins - degrees).deg2rad().cos() - 1)[None]


def decided(logits, **options):
    canonicalizer = Canonicalizer(PolarScorer(), **{"level": True, "leave_alone": 3.0} | options).eval()
    return canonicalizer.decide(Reading(logits)).pose.degrees.item()


@pytest.mark.parametrize("bins", [72, 360])
@pytest.mark.parametrize("turns", [None, 4])
@pytest.mark.parametrize("degrees", [-44, -12.4, 8, 44, 101.3, -170, -61])
def test_a_clear_slant_is_found_from_any_quarter_turn(degrees, turns, bins):
    assert decided(peak_at(degrees, bins=bins), turns=turns) == pytest.approx(degrees, abs=0.5)


@pytest.mark.parametrize("quarter", [0, 90, -90])
def test_a_doubtful_slant_leaves_an_exact_quarter_turn(quarter):
    assert decided(peak_at(quarter + 6, concentration=20)) == pytest.approx(quarter, abs=1e-4)


def test_a_doubtful_turn_is_left_alone_while_its_slant_is_removed():
    logits = torch.logaddexp(peak_at(10), peak_at(190) + 0.5)
    assert decided(logits) == pytest.approx(10, abs=0.1)
    assert decided(logits, leave_alone=1.2) == pytest.approx(-170, abs=0.1)


def test_with_one_turn_only_the_slant_is_removed():
    assert decided(torch.logaddexp(peak_at(10), peak_at(100) + 5), turns=1) == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("degrees", [0, 3, -17, 44])
def test_lines_are_found_to_a_degree(degrees):
    page = Image.new("L", (400, 400), 255)
    for y in range(0, 400, 37):
        ImageDraw.Draw(page).line((0, y, 400, y), 0, 3)
    square = page.rotate(degrees, Image.Resampling.BICUBIC).resize((154, 154))
    assert line_strengths(pil_to_tensor(square)[None] / 64).argmax() == degrees % 90


def test_a_blank_picture_favours_no_angle():
    assert torch.allclose(line_strengths(torch.ones(1, 3, 56, 56)), torch.ones(1, 90), atol=1e-3)
