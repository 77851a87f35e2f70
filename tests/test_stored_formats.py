"""Files that earlier versions wrote must open, and mean the same. Never make them anew: see fixtures/make.py."""

import shutil
from pathlib import Path

import pytest
import torch

import mmcanon
from mmcanon.align import Settings
from mmcanon.align._results import Results, read_record
from mmcanon.canon import Canonicalizer, PoseTable, poses_of, read_poses
from mmcanon.cli import main
from mmcanon.evaluation import read_manifest
from mmcanon.files import read_image
from mmcanon.mm.config import load_config
from mmcanon.mm.inference import ClassifierEvaluator
from mmcanon.ssl import epochs_done, load_backbone, read_pretrained
from mmcanon.ssl.training import initial_model
from tests.ssl.support import history
from tests.support import ROOT

FIRST = ROOT / "tests/fixtures/0.1.0"
SECOND = ROOT / "tests/fixtures/0.2.0"
NAMES = ["species_00/000.png", "species_00/001.png", "species_01/000.png", "species_01/001.png"]


@pytest.fixture
def image():
    return torch.from_numpy(read_image(FIRST / "specimens/val/species_00/000.png")).permute(2, 0, 1)[None]


def test_a_checkpoint_predicts_and_resumes_with_its_own_config_and_pose_table(image, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FIRST / "specimens", "specimens")
    (tmp_path / "config.py").write_text(torch.load(FIRST / "epoch_40.pth", weights_only=True)["meta"]["cfg"])
    prediction = ClassifierEvaluator(load_config("config.py"), str(FIRST / "epoch_40.pth")).predict(image.flip(1))
    assert prediction.scores[0].tolist() == pytest.approx([0.6212, 0.3788], abs=1e-3)
    assert prediction.pose.degrees.item() == pytest.approx(0.208, abs=0.01)

    resume = ["--resume", str(FIRST / "epoch_40.pth"), "--cfg-options", "train_cfg.max_epochs=41"]
    assert main(["train", "config.py", *resume]) == 0
    table = PoseTable.from_state_dict(torch.load("run/epoch_41.pth", weights_only=True)["pose_table"])
    assert table.keys() == [f"0:{name}" for name in NAMES]
    assert table[:].degrees.tolist() == pytest.approx([0.4328, 0.5549, 0, -0.6599], abs=1e-4)


def test_a_fine_tuned_run_of_folder_photos_predicts_and_resumes_under_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SECOND / "backbone", "backbone")
    run, data = str(SECOND / "folder_photos.pth"), str(FIRST / "specimens")
    tiny = ["model.backbone.stem_channels=1", "model.backbone.base_channels=1", "model.head.in_channels=8"]
    tiny = ["--cfg-options", *tiny, "model.backbone.init_cfg=None", "model.canonicalizer.scorer.backbone=backbone"]
    (result,) = mmcanon.load(run).predict(FIRST / "specimens/val/species_00/000.png")
    assert result.score == pytest.approx(0.5022, abs=1e-3)
    assert result.pose.degrees.item() == pytest.approx(15.03, abs=0.1)  # versions of OpenCV resample differently
    assert main(["predict", "canon/folder_photos", run, f"{data}/val", "--out", "labels", *tiny]) == 0
    assert '"species_00",0.5022,' in Path("labels/labels.csv").read_text(encoding="utf-8")
    assert main(["train", "canon/folder_photos", "--data-root", data, "--resume", run, *tiny]) == 0
    assert "backbone.conv1.weight" in torch.load("work_dirs/folder_photos/epoch_2.pth", weights_only=True)["state_dict"]


def test_a_canonicalizer(image):
    estimate = Canonicalizer.load(FIRST / "canonicalizer.safetensors").estimate((image.rot90(1, (2, 3)) - 128.0) / 64)
    assert estimate.pose.degrees.item() == pytest.approx(90.208, abs=0.01)
    assert estimate.confidence.item() == pytest.approx(0.5666, abs=1e-3)


def test_the_poses_and_the_record_of_an_alignment():
    rows = read_poses(FIRST / "poses.csv")
    assert [row.path for row in rows] == NAMES
    assert (rows[3].degrees, rows[3].scale, rows[3].confidence) == (-0.59, 1, 0.5861)
    settings = Settings(Path("/data/specimens/train"), canonicalizer=FIRST / "canonicalizer.safetensors")
    results = Results(FIRST, settings, overwrite=False)
    results.require_ours(writes_copies=False)  # the same command would carry on
    assert results.record["complete"]


def test_the_second_version_keeps_shift_and_mirror(image, monkeypatch):
    monkeypatch.chdir(SECOND)
    table = PoseTable.from_state_dict(torch.load("pose_table.pt", weights_only=True))
    for poses in (table[:], poses_of(read_poses(Path("poses.csv")))):
        assert poses[1].as_tensor().tolist() == pytest.approx([-1.5708, 0.8, 0.25, -0.125, 1], abs=1e-4)
    canonicalizer = Canonicalizer.load("features.safetensors", backbone="backbone")
    assert (canonicalizer.turns, canonicalizer.leave_alone) == (4, 200)
    pose = canonicalizer.estimate((image - 128.0) / 64).pose
    assert pose.as_tensor()[0].tolist() == pytest.approx([0, 0.8356, -0.0079, 0.01, 0], abs=1e-3)
    record = read_record(SECOND, overwrite=False)
    assert (record["settings"]["centre"], record["verdict"]["found"]) == (True, None)


def test_the_manifest_of_a_perspective_set():
    manifest = read_manifest(FIRST)
    assert manifest["settings"]["magnitude"] == [0.2, 0.3]
    assert manifest["magnitudes"][NAMES[0]]["left"] == pytest.approx(0.270909)


def test_a_pretrained_backbone(image):
    features = load_backbone(FIRST / "last.ckpt")(image[..., 20:44, 20:44] / 255)
    assert features[0, :3].tolist() == pytest.approx([-0.9728, -0.3266, 2.1275], abs=1e-3)


def test_a_dino_run_resumes_with_the_views_and_temperature_that_it_began_with(tmp_path):
    features = load_backbone(FIRST / "dino.ckpt")(torch.ones(1, 3, 16, 16))
    assert features[0, :3].tolist() == pytest.approx([1.7595, 0.1387, -0.6736], abs=1e-3)
    shutil.copy(FIRST / "dino.ckpt", tmp_path / "last.ckpt")
    places = ["--data", str(FIRST / "specimens"), "--work-dir", str(tmp_path)]
    assert main(["pretrain", "--method=dino", *places, "--resume", "--workers=0", "--accelerator=cpu"]) == 0
    settings = read_pretrained(tmp_path)[1]
    assert (epochs_done(tmp_path, "pretrain"), settings.temperature, settings.student_temperature) == (2, 0.07, 0.1)
    assert len(initial_model(settings).transform.transforms) == 2 + 6
    assert history(tmp_path, "epoch") == [1, 2]


def test_a_run_of_the_small_preset_resumes(tmp_path):
    features = load_backbone(SECOND / "last.ckpt")(torch.ones(1, 3, 16, 16))
    assert features[0, :3].tolist() == pytest.approx([1.7631, 0.1248, -0.6854], abs=1e-3)
    shutil.copy(SECOND / "last.ckpt", tmp_path)
    places = ["--data", str(FIRST / "specimens"), "--work-dir", str(tmp_path)]
    assert main(["pretrain", "--method=dino", *places, "--resume", "--workers=0", "--accelerator=cpu"]) == 0
    settings = read_pretrained(tmp_path)[1]
    assert (settings.preset, settings.sinkhorn, settings.student_temperature) == ("small", True, 0.25)
    assert history(tmp_path, "epoch") == [1, 2]
