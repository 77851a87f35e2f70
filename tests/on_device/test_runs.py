"""Each family trains in mixed precision, resumes and is tested: on a CUDA GPU if there is one, else on the CPU."""

import json

import numpy as np
import pytest
import torch
from torch import nn

from mmcanon.cli import main
from mmcanon.memory import cpu_has_bfloat16
from mmcanon.practice import write_people
from tests.crowds import tiny_counter
from tests.support import log_of

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LOW = torch.float16 if DEVICE == "cuda" else torch.bfloat16 if cpu_has_bfloat16() else torch.float32
SMALL = ["--size", "48", "--backbone", "timm/test_resnet.r160_in1k", "--cfg-options", "model.backbone.pretrained=False"]


@pytest.fixture
def convolved():
    """The device and type of every convolution's output."""
    seen = set()

    def watch(layer, inputs, output):
        if isinstance(layer, nn.Conv2d) and layer.training:
            seen.add((output.device.type, output.dtype))

    with nn.modules.module.register_module_forward_hook(watch):
        yield seen


def train_and_test(config, data, work_dir, *flags):
    """Returns the report."""
    places = ["--data-root", str(data), "--work-dir", str(work_dir), "--device", DEVICE]
    assert main(["train", str(config), *places, "--epochs", "2", "--amp", *flags]) == 0
    losses = [point["loss"] for point in json.loads((work_dir / "history.json").read_text())["losses"]]
    assert np.isfinite(losses).all()
    assert "Could not make" not in log_of(work_dir)
    out = work_dir / "metrics.json"
    test = ["test", str(config), str(work_dir / "epoch_2.pth"), *places, "--out", str(out), "--out-item", "metrics"]
    assert main([*test, "--amp"]) == 0
    assert np.isfinite(list(json.loads(out.read_text()).values())).all()
    return (work_dir / "report.html").read_text()


def test_a_canonicalized_classifier(specimens, tmp_path, convolved):
    assert "Poses before and after" in train_and_test("canon/folder_boot", specimens, tmp_path, *SMALL)
    assert (DEVICE, LOW) in convolved
    assert "Bootstrap after epoch 2" in log_of(tmp_path)

    convolved.clear()
    finished = torch.load(tmp_path / "epoch_2.pth", weights_only=True)["state_dict"]
    (tmp_path / "last_checkpoint").write_text(str(tmp_path / "epoch_1.pth"))
    assert main(["train", str(tmp_path / "folder_boot.py"), "--resume", "--device", DEVICE]) == 0
    assert (DEVICE, LOW) in convolved
    resumed = torch.load(tmp_path / "epoch_2.pth", weights_only=True)["state_dict"]
    torch.testing.assert_close(resumed, finished, atol=0.05 if DEVICE == "cuda" else 0, rtol=0)  # GPUs sum in any order

    tested = ["--data-root", str(specimens), "--work-dir", str(tmp_path), "--device", "cpu"]
    assert main(["test", "canon/folder_boot", str(tmp_path / "epoch_2.pth"), *tested]) == 0


def test_a_crowd_counter(crowds, tmp_path, convolved):
    tiny_counter(crowds, tmp_path).dump(config := tmp_path / "counter.py")
    report = train_and_test(config, crowds, tmp_path / "run")
    assert (DEVICE, LOW) in convolved
    assert "are labelled" in report
    assert "best_crowd_mae" in report


def test_re_identification(tmp_path, convolved, monkeypatch):
    monkeypatch.setattr("mmcanon.practice._people._KNOWN", 4)
    monkeypatch.setattr("mmcanon.practice._people._UNSEEN", 6)
    write_people(tmp_path / "people", np.random.default_rng(0))
    report = train_and_test("reid/resnet18_folder", tmp_path / "people", tmp_path / "run", "--batch-size", "8", *SMALL)
    assert (DEVICE, LOW) in convolved
    assert "The right person comes at rank" in report
    assert "--gallery .../gallery" in report


def test_self_supervised_pretraining(specimens, tmp_path, convolved):
    places = ["--data-root", str(specimens / "train"), "--work-dir", str(tmp_path), "--device", DEVICE]
    options = [*SMALL, "train_dataloader.num_workers=0", "model.neck.hid_channels=16"]
    flags = ["--epochs", "1", "--batch-size", "7", "--amp"]
    assert main(["train", "ssl/simclr_resnet50_in1k_mpd", *places, *flags, *options]) == 0
    assert (DEVICE, LOW) in convolved
    assert "only its losses to show" in (tmp_path / "report.html").read_text()
