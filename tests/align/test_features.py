import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from mmcanon.canon import Canonicalizer, poses_of, read_poses
from mmcanon.cli import main
from mmcanon.geometry import Pose
from tests.support import arc, python

pytestmark = pytest.mark.usefixtures("short_fit")


def align(source, out, *options):
    upright = ["--upright", "subject"] if "--backbone" in options and "--upright" not in options else []
    return main(["align", str(source), "--out", str(out), *upright, *map(str, options)])


def record(out):
    return json.loads((out / "align.json").read_bytes())


def test_the_default_fits_features_and_a_second_run_repeats_nothing(specimens, backbone, tmp_path, monkeypatch, capsys):
    options = "--backbone", backbone, "--turns", 4
    assert align(specimens, tmp_path, *options) == 0
    assert record(tmp_path)["settings"]["scorer"] == "features"
    assert "unchecked: a check needs 30 photos, and has 27" in capsys.readouterr().err
    poses = poses_of(read_poses(tmp_path / "poses.csv"))
    assert set(poses.degrees.round().abs().tolist()) <= {0, 90, 180}
    assert not poses.replace(angle=0).differs().any()
    assert Canonicalizer.load(tmp_path / "canonicalizer.safetensors").turns == 4
    page = (tmp_path / "report.html").read_bytes()
    monkeypatch.setattr("mmcanon.align._run.fit_with_student", None)
    assert align(specimens, tmp_path, *options) == 0
    assert (tmp_path / "report.html").read_bytes() == page


def test_anchors_keep_their_angle_and_centring_reaches_the_copies(specimens, backbone, tmp_path):
    (tmp_path / "known.csv").write_text("Path;Angle\r\nspecies_01/000.png;12,5\r\n")
    options = "--backbone", backbone, "--anchors", tmp_path / "known.csv", "--centre", "--write-images"
    out = tmp_path / "out"
    assert align(specimens / "val", out, *options) == 0
    (row,) = (row for row in read_poses(out / "poses.csv") if row.path == "species_01/000.png")
    assert (row.degrees, row.confidence) == (12.5, 1)
    assert any(row.shift)

    (out / "poses.csv").write_text("path,angle,shift_x,mirror\nspecies_01/000.png,0,0.25,1\n")
    assert align(specimens / "val", out, *options) == 0
    original, copy = (np.asarray(Image.open(root / row.path)) for root in (specimens / "val", out / "aligned"))
    np.testing.assert_array_equal(copy[:, 16:], np.fliplr(original[:, 16:]))


def test_an_anchor_that_is_not_there_is_named_before_anything_is_written(specimens, tmp_path, capsys):
    (tmp_path / "known.csv").write_text("path,angle\nother.png,10\n")
    assert align(specimens / "val", tmp_path / "out", "--anchors", tmp_path / "known.csv") == 2
    assert "other.png is not one of" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_corrected_poses_are_not_lost_by_using_them_as_anchors(specimens, backbone, tmp_path, capsys):
    (poses := tmp_path / "poses.csv").write_text("path,angle\nspecies_01/000.png,10\n")
    assert align(specimens / "val", tmp_path, "--backbone", backbone, "--anchors", poses, "--overwrite") == 2
    assert "copy them" in capsys.readouterr().err
    assert read_poses(poses)[0].degrees == 10


def test_photos_beyond_the_memory_limit_get_their_own_poses(specimens, backbone, tmp_path, monkeypatch):
    monkeypatch.setattr("mmcanon.canon.fitting._bank.capacity", lambda scorer: 10)
    assert align(specimens, tmp_path / "fitted", "--backbone", backbone, "--centre") == 0
    assert align(specimens, tmp_path / "applied", "--canonicalizer", tmp_path / "fitted", "--centre") == 0
    fitted, applied = (read_poses(tmp_path / name / "poses.csv") for name in ("fitted", "applied"))
    assert sum(first.parts == second.parts for first, second in zip(fitted, applied, strict=True)) == 27 - 10

    assert align(specimens, tmp_path / "wary", "--canonicalizer", tmp_path / "fitted", "--min-confidence", 1) == 0
    assert not poses_of(read_poses(tmp_path / "wary/poses.csv")).differs().any()


def test_without_weights_it_names_the_remedy_and_falls_back_on_nothing(specimens, tmp_path):
    offline = {"env": os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}}
    command = "-m", "mmcanon", "align", specimens / "val", "--out", tmp_path / "out"
    (line,) = python(*command, status=2, **offline).stderr.splitlines()
    assert "facebook/dinov2-small" in line
    assert "--backbone DIR" in line
    assert not (tmp_path / "out/poses.csv").exists()


@pytest.mark.parametrize("count", [1, 3])
def test_a_few_photos_cannot_teach_which_are_turned_so_none_is(specimens, backbone, tmp_path, count, capsys):
    (tmp_path / "few").mkdir()
    for number in range(count):
        Image.open(specimens / "val/species_00/000.png").rotate(100 * number).save(tmp_path / f"few/{number}.png")
    assert align(tmp_path / "few", tmp_path / "out", "--backbone", backbone, "--upright", "photo") == 0
    assert not poses_of(read_poses(tmp_path / "out/poses.csv")).differs().any()
    assert f"move 0 of {count} images. To mend sideways photos" in capsys.readouterr().err


def test_a_run_that_carries_on_keeps_its_scorer(specimens, tmp_path):
    assert align(specimens / "val", tmp_path, "--scorer", "polar", "--epochs", 1, "--accept") == 0
    assert align(specimens / "val", tmp_path, "--epochs", 1, "--accept") == 0
    assert record(tmp_path)["settings"]["scorer"] == "polar"


def test_real_bees_are_brought_to_one_heading(real_data, tmp_path, monkeypatch):
    monkeypatch.undo()  # the fit takes its full length
    headings = read_poses(real_data / "bees/angles.csv")[::10]
    (tmp_path / "bees").mkdir()
    for row in headings:
        shutil.copy(real_data / "bees/images" / row.path, tmp_path / "bees")
    assert align(tmp_path / "bees", tmp_path / "out", "--scorer", "features", "--epochs", 6) == 0
    gaps = poses_of(read_poses(tmp_path / "out/poses.csv")) @ poses_of(headings).inverse()
    assert max((arc(gaps, Pose.from_degrees(common)) <= 20).float().mean() for common in range(0, 360, 2)) > 0.85
    assert record(tmp_path / "out")["verdict"]["found"]
