import json

import pytest
import torch

from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.mm.config import load_config
from mmcanon.mm.engine import build_runner
from mmcanon.mm.inference import ClassifierEvaluator
from tests.support import log_of, train, train_in_two_processes

FIGURES = {f"reid/{way}{name}" for way in ("", "reranked/") for name in ("mAP", "rank1", "rank5", "rank10")}


def tiny(layout, data_root, work_dir, **overrides):
    backbone = {"type": "ResNet", "depth": 18, "stem_channels": 4, "base_channels": 4, "_delete_": True}
    options = {
        "work_dir": str(work_dir),
        "model": {"backbone": backbone},
        "train_dataloader.batch_size": 6,
        "train_cfg.max_epochs": 2,
        "train_cfg.val_interval": 2,
        **{key.replace("__", "."): value for key, value in overrides.items()},
    }
    config = load_config(f"reid/resnet18_{layout}_fast", str(data_root), options)
    for loader in (config.train_dataloader, config.val_dataloader, config.test_dataloader):
        next(step for step in loader.dataset.pipeline if "size" in step).size = (32, 16)
        loader.dataset.serialize_data = False  # which spares a slow garbage collection
    return config


def scores(config, checkpoint, out, *flags):
    assert not main(["test", str(config), str(checkpoint), "--out", str(out), "--out-item", "metrics", *flags])
    return json.loads(out.read_text())


def test_deepsportradar_from_a_folder_to_a_score_in_one_epoch(sportradar, tmp_path):
    tiny("deepsportradar", "elsewhere", tmp_path, train_cfg__max_epochs=1).dump(config := tmp_path / "config.py")
    assert not main(["train", str(config), "--data-root", str(sportradar)])
    found = scores(config, tmp_path / "epoch_1.pth", tmp_path / "out.json", "--data-root", str(sportradar), "--tta")
    assert found.keys() == FIGURES
    assert found["reid/rank10"] == 100


def test_the_robustness_suites_say_that_they_need_a_classifier(market, tmp_path):
    with pytest.raises(InputError, match="needs a classifier"):
        ClassifierEvaluator(tiny("market1501", market, tmp_path), None).predict(torch.zeros(1, 3, 32, 16))


def test_with_persistent_workers_epochs_differ_and_a_resumed_run_is_the_same_run(market, tmp_path):
    workers = {"train_dataloader__num_workers": 2, "train_dataloader__persistent_workers": True}
    runner, seen = build_runner(tiny("market1501", market, tmp_path / "whole", **workers)), ([], [])
    runner.model.register_forward_pre_hook(
        lambda model, _, batch: seen[runner.epoch].extend(batch["data_samples"]) if model.training else None,
        with_kwargs=True,
    )
    runner.train()
    first, second = ([sample.sample_idx for sample in samples] for samples in seen)
    assert len(first) == len(second) == 30
    assert first != second
    assert "folder.jpg" in log_of(tmp_path / "whole")
    assert runner.optim_wrapper.get_lr()["lr"][0] == pytest.approx(1e-5)

    resume = {"resume": True, "load_from": str(tmp_path / "whole/epoch_1.pth")}
    resumed = train(tiny("market1501", market, tmp_path / "resumed", **workers, **resume))
    torch.testing.assert_close(resumed.model.state_dict(), runner.model.state_dict(), rtol=0, atol=0)


def test_two_processes_train_and_score_as_one_scores_their_checkpoint(market, tmp_path):
    """5 batches, so one repeats. 13 test images, so one of those does too."""
    config = tiny("market1501", market, tmp_path, val_dataloader__dataset__indices=13)
    config.test_dataloader = config.val_dataloader
    train_in_two_processes(config, tmp_path)
    log = log_of(tmp_path)
    assert "Epoch(train) [2][3/3]" in log
    for name, value in scores(tmp_path / "config.py", tmp_path / "epoch_2.pth", tmp_path / "out.json").items():
        assert f"{name}: {value:.4f}" in log
