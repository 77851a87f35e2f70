import pytest
import torch

from mmcanon.canon import _matching, match_poses
from mmcanon.geometry import Pose
from tests.support import arc, random_turns, specimen_batch


@pytest.mark.parametrize("anchors", [2500, 30])
def test_uniform_poses_are_recovered_along_the_axis_of_symmetry(anchors, monkeypatch):
    monkeypatch.setattr(_matching, "_MAX_ANCHORS", anchors)
    truth = random_turns(90)
    found = match_poses(specimen_batch(truth.degrees).split(32))
    head_up, head_down = (arc(found, Pose.from_degrees(common) @ truth).max() for common in (0, 180))
    assert min(head_up, head_down) < 8


def test_upright_is_where_most_images_point_even_off_their_axis():
    turns = Pose(random_turns(90).angle * (torch.arange(90) % 2))
    found = match_poses([specimen_batch(turns.degrees + 40)])
    assert arc(found, turns).max() < 15


def test_inverted_and_grey_pictures_match_too():
    truth = Pose(random_turns(40).angle * (torch.arange(40) < 10))
    images = specimen_batch(truth.degrees).mean(dim=1, keepdim=True)
    images[::2] *= -1
    assert arc(match_poses([images]), truth).max() < 12


@pytest.mark.parametrize("count", [1, 2, 3, 20])
def test_blank_pictures_get_finite_poses(count):
    found = match_poses([torch.zeros(count, 3, 30, 40)])
    assert len(found) == count
    assert found.angle.isfinite().all()
