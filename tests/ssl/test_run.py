import shutil
import signal

import pytest
import timm
import torch
from pytorch_lightning import Callback
from torch import nn

from mmcanon.cli import main
from mmcanon.ssl.training import Run
from mmcanon.ssl.training._methods import SimCLR
from mmcanon.ssl.training._run import TimmLayerSync
from tests.ssl.support import history, pretrain_arguments, refusal


def test_synchronised_batch_norm_keeps_timms_activations():
    model, images, sync = timm.create_model("test_efficientnet").eval(), torch.randn(2, 3, 32, 32), TimmLayerSync()
    expected = model.forward_features(images)
    model = sync.apply(model)
    assert isinstance(model.bn1, nn.SyncBatchNorm)
    assert torch.equal(model.forward_features(images), expected)
    assert torch.equal(sync.revert(model).eval().forward_features(images), expected)


def test_a_run_that_is_stopped_does_not_pass_for_a_finished_one(specimens, tmp_path, monkeypatch, capsys):
    def stop_in_second_epoch(how):
        monkeypatch.setattr(SimCLR, "on_after_backward", lambda self: self.current_epoch and signal.raise_signal(how))
        return main(pretrain_arguments("simclr", specimens, tmp_path, "--resume"))

    with pytest.raises(SystemExit) as stop:
        stop_in_second_epoch(signal.SIGTERM)
    assert stop.value.code == 143
    # A shell starts background jobs with Ctrl-C ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert stop_in_second_epoch(signal.SIGINT) == 130
    finally:
        signal.signal(signal.SIGINT, handler)
    assert "interrupted" in capsys.readouterr().err
    assert history(tmp_path, "epoch") == [1]


def test_a_full_gpu_gets_advice(specimens, tmp_path, monkeypatch, capsys):
    def run_out(self):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(SimCLR, "on_after_backward", run_out)
    assert "batch of 8: lower --batch-size" in refusal(pretrain_arguments("simclr", specimens, tmp_path), capsys)


def test_a_run_is_not_resumed_on_other_images(pretrained, specimens, tmp_path, capsys):
    data, run = shutil.copytree(specimens, tmp_path / "data"), shutil.copytree(pretrained["simclr"], tmp_path / "run")
    shutil.copytree(specimens / "train", data / "train/more")
    arguments = pretrain_arguments("simclr", data, run, "--resume --epochs 4")
    assert "trained on 21 images, but --data has 42" in refusal(arguments, capsys)
    assert history(run, "epoch") == [1, 2, 3]
    shutil.rmtree(data / "train/more")
    shutil.copy(data / "val/species_00/000.png", data / "train/species_00/000.png")
    assert "other images than those in --data" in refusal(arguments, capsys)


def test_under_slurm_with_one_task_lightning_starts_the_processes_itself(tmp_path, monkeypatch):
    for name, value in {"NTASKS": "1", "JOB_NAME": "job", "PROCID": "0", "LOCALID": "0", "NODEID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    trainer = Run(folder=tmp_path, accelerator="cpu", devices=2)._trainer(SimCLR, Callback(), last_epoch=1)
    assert not trainer.strategy.cluster_environment.creates_processes_externally
    assert trainer.world_size == 2
