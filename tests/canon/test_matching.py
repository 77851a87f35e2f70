import pytest
import torch

from mmcanon.canon import _matching, match_poses
from mmcanon.files import image_files, read_image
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


@pytest.mark.parametrize("count", [12, 200])
def test_pictures_that_are_not_alike_are_left_as_they_are(count):
    assert not match_poses([torch.randn(count, 3, 48, 48)]).angle.any()


@pytest.mark.parametrize("count", [20, 40, 80])
def test_a_few_varied_moths_are_left_to_the_prior(real_data, count):
    paths = image_files(real_data / "eu-moths/images")
    for start in range(4):
        images = (torch.tensor(read_image(path)).permute(2, 0, 1)[None] for path in paths[start * 6 :: 27][:count])
        assert (match_poses(images).degrees.abs() > 20).float().mean() < 0.25
