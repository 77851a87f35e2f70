"""Shift and mirror travel with the angle, and the options that leave photos alone."""

import math

import pytest
import torch

from mmcanon.canon import (
    BootstrapRound,
    Canonicalizer,
    PolarScorer,
    PoseTable,
    Reading,
    poses_of,
    read_poses,
    write_poses,
)
from mmcanon.canon.fitting._from_features import _upright_share
from mmcanon.errors import InputError
from mmcanon.geometry import Pose

POSES = Pose.from_degrees([30, -100, 0], [0.8, 1, 1], [[0.1, -0.2], [0, 0], [0, 0.05]], [False, True, False])


def peaked(degrees, sharpness):
    return sharpness * (torch.arange(72) * math.tau / 72 - torch.tensor(degrees).deg2rad()[:, None]).cos()


def test_rounds_add_up_in_order_and_the_table_keeps_every_part():
    table, ones = PoseTable(["a", "b", "c"]), torch.ones(3)
    for found in (POSES, POSES[[1, 2, 0]]):
        report = BootstrapRound(fraction=1, max_scale=3).apply(table, found, ones, ones)
    assert (report.moved, report.mirrored) == (3, pytest.approx(1 / 3))
    assert report.shift_spread.variance == pytest.approx(0.013889, abs=1e-5)
    reordered = PoseTable(["c", "a", "b"])
    reordered.load_state_dict(table.state_dict())
    torch.testing.assert_close(reordered[[1, 2, 0]].matrix, POSES.matrix @ POSES[[1, 2, 0]].matrix)


def test_a_poses_file_keeps_every_part(tmp_path):
    write_poses(file := tmp_path / "poses.csv", ["a", "b", "c"], POSES, [1, 0.5, 0.25])
    header, _, second, _ = file.read_text(encoding="utf-8-sig").splitlines()
    assert (header, second) == ("path,angle,scale,confidence,shift_x,shift_y,mirror", '"b",-100.0,1.0,0.5,0.0,0.0,1')
    torch.testing.assert_close(poses_of(read_poses(file)).matrix, POSES.matrix)
    file.write_text("Mirror;path;angle;shift_y\nTRUE;a;10;0,25\n;b;0;\n1,0;c;0;0\n")
    assert [row.parts[2:] for row in read_poses(file)] == [((0, 0.25), True), ((0, 0), False), ((0, 0), True)]


@pytest.mark.parametrize(("column", "cell", "cause"), [("mirror", "2", "0 or 1"), ("shift_x", "120", "a share")])
def test_wrong_cells_are_named(tmp_path, column, cell, cause):
    (tmp_path / "poses.csv").write_text(f"path,angle,{column}\na,0,{cell}\n")
    with pytest.raises(InputError, match=cause):
        read_poses(tmp_path / "poses.csv")


def test_quarter_turns_are_the_nearest_ones():
    pose = Canonicalizer(PolarScorer(), turns=4).decide(Reading(peaked([35.0, 55, -170, -100], 50))).pose
    assert pose.degrees.abs().tolist() == pytest.approx([0, 90, 180, 90])


def test_an_unsure_turn_is_left_out_and_an_unsure_image_is_left_whole():
    reading = Reading(torch.cat([peaked([90.0], 2), peaked([90.0, 90], 20)]), POSES.replace(angle=0))
    pose = Canonicalizer(PolarScorer(), leave_alone=math.exp(2.1)).decide(reading).pose
    assert pose.degrees.tolist() == pytest.approx([0, 90, 90], abs=1e-3)
    assert torch.equal(pose.shift, POSES.shift)
    assert Canonicalizer(PolarScorer(), leave_alone=math.exp(1.9)).decide(reading).pose.degrees[0] > 89
    pose = Canonicalizer(PolarScorer(), min_confidence=0.6).decide(reading).pose
    assert pose.differs().tolist() == [False, True, True]
    assert pose.mirror.tolist() == [False, True, False]


@pytest.mark.parametrize("upright", [0, 50, 100])
def test_the_share_of_upright_photos_is_read_from_their_logits(upright):
    share, _ = _upright_share(peaked([0.0] * upright + [90] * (100 - upright), 200))
    assert share == pytest.approx(upright / 100, abs=0.04)
