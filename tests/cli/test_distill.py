"""`mmcanon distill`, and its student in each place that takes a canonicalizer."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file

from mmcanon.align import _distill
from mmcanon.canon import Canonicalizer, PolarScorer, PolarStudent, ResNetStudent, poses_of, read_poses, write_poses
from mmcanon.canon.fitting import _from_teacher
from mmcanon.cli import main
from mmcanon.evaluation import write_specimens
from mmcanon.geometry import Pose
from tests.support import arc, tiny_config, train


def mmcanon(*words):
    return main(list(map(str, words)))


@pytest.fixture(scope="module", autouse=True)
def _short_lesson():
    small = _distill.STUDENTS[0]._replace(kind=lambda: PolarStudent(width=4, input_size=32))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_distill, "STUDENTS", [small])
        patch.setattr(_from_teacher, "_FROM_SCRATCH", replace(_from_teacher._FROM_SCRATCH, steps=80))
        yield


@pytest.fixture(scope="module")
def corrected(tmp_path_factory):
    """A run of an untrained scorer, whose user has then put the true angles into poses.csv."""
    root = tmp_path_factory.mktemp("distill")
    truth = write_specimens(root / "photos", per_class=50, turned_share=1, seed=0, classes=2)
    torch.manual_seed(0)
    Canonicalizer(PolarScorer(width=2)).save(given := root / "teacher.safetensors")
    assert mmcanon("align", root / "photos", "--out", root / "run", "--canonicalizer", given, "--accept") == 0
    write_poses(root / "run/poses.csv", list(truth), Pose.from_degrees(list(truth.values())))
    return root


@pytest.fixture(scope="module")
def student(corrected):
    assert mmcanon("distill", corrected / "run", "--out", corrected / "fast.safetensors", "--accept") == 0
    return corrected / "fast.safetensors"


@pytest.fixture
def run(corrected, tmp_path):
    return shutil.copytree(corrected / "run", tmp_path / "run")


def test_the_student_learns_the_corrected_poses_and_aligns_other_photos(student, tmp_path):
    truth = write_specimens(tmp_path / "new", per_class=5, turned_share=1, seed=1, classes=2)
    assert mmcanon("align", tmp_path / "new", "--out", tmp_path / "out", "--canonicalizer", student) == 0
    rows = read_poses(tmp_path / "out/poses.csv")
    assert arc(poses_of(rows), Pose.from_degrees([truth[row.path] for row in rows])).max() < 15


@pytest.mark.parametrize("kind", ["polar", "resnet"])
def test_a_student_stays_as_it_is_in_a_neck_and_is_exported(kind, student, specimens, tmp_path, monkeypatch):
    monkeypatch.setattr("mmcanon.backbones.fetching", None)
    if kind == "resnet":
        Canonicalizer(ResNetStudent(input_size=32, pretrained=False)).save(student := tmp_path / "resnet.safetensors")
    config = tiny_config(specimens, tmp_path, train_cfg__max_epochs=1)
    config.model.canonicalizer = {"type": "mmcanon.CanonicalizerNeck", "pretrained": str(student)}
    trained = train(config).model.canonicalizer.scorer
    torch.testing.assert_close(trained.state_dict(), Canonicalizer.load(student).scorer.state_dict(), rtol=0, atol=0)
    assert mmcanon("export", "model", tmp_path, "--size", 64, 64) == 0  # which compares the answers


def test_poses_that_cannot_be_learnt_leave_an_earlier_student_as_it_is(run, student, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(_from_teacher, "_FROM_SCRATCH", replace(_from_teacher._FROM_SCRATCH, steps=2))
    rows, out = read_poses(run / "poses.csv"), shutil.copy(student, tmp_path / "fast.safetensors")
    write_poses(run / "poses.csv", [row.path for row in reversed(rows)], poses_of(rows))
    assert mmcanon("distill", run, "--out", out, "--accept") == 2
    said = capsys.readouterr()
    assert "The polar student fails: only" in said.out
    assert "No student is good enough" in said.err
    assert out.read_bytes() == student.read_bytes()


def test_other_files_are_never_replaced(run, tmp_path, capsys):
    save_file({"weight": torch.ones(1)}, weights := tmp_path / "model.safetensors")
    for out in (run / "poses.csv", run / "canonicalizer.safetensors", weights, run):
        before = out.is_file() and out.read_bytes()
        assert mmcanon("distill", run, "--out", out, "--accept") == 2
        assert "choose another --out" in capsys.readouterr().err
        assert (out.is_file() and out.read_bytes()) == before


def test_runs_that_cannot_teach_are_named(run, tmp_path, capsys):
    def refusal(folder, *options):
        assert mmcanon("distill", folder, "--out", tmp_path / "fast.safetensors", *options) == 2
        assert not (tmp_path / "fast.safetensors").exists()
        return capsys.readouterr().err

    assert "not the --out folder of a finished" in refusal(tmp_path)
    record = json.loads((run / "align.json").read_bytes())
    (run / "align.json").write_text(json.dumps(record | {"verdict": {"found": False, "evidence": "none"}}))
    assert "No common pose was found" in refusal(run)

    # Photos that were left as they are for want of confidence have no angle to learn.
    Canonicalizer(PolarScorer(width=2), min_confidence=0.5).save(run / "canonicalizer.safetensors")
    names = [row.path for row in read_poses(run / "poses.csv")]
    write_poses(run / "poses.csv", names, Pose([0.0] * 60 + [1.0] * 40), confidence=[0.1] * 100)
    assert "needs the poses of 100 images, and this run has 40" in refusal(run, "--accept")


def test_the_options_of_a_run_with_a_given_canonicalizer_count(run, tmp_path, monkeypatch, capsys):
    record, out = json.loads((run / "align.json").read_bytes()), tmp_path / "fast.safetensors"
    record["settings"] |= {"min_confidence": 0.5, "level": True}
    (run / "align.json").write_text(json.dumps(record))
    monkeypatch.setattr(_from_teacher, "_FROM_SCRATCH", replace(_from_teacher._FROM_SCRATCH, steps=2))
    monkeypatch.setitem(_from_teacher._PASS_MARKS, "subject", 0)
    assert mmcanon("distill", run, "--out", out, "--accept") == 0
    assert (Canonicalizer.load(out).min_confidence, Canonicalizer.load(out).level) == (0.5, True)

    names = [row.path for row in read_poses(run / "poses.csv")]
    write_poses(run / "poses.csv", names, Pose([0.0] * 60 + [1.0] * 40), confidence=[0.1] * 100)
    assert mmcanon("distill", run, "--out", out, "--accept") == 2
    assert "this run has 40" in capsys.readouterr().err
