"""The three commands from a fresh process. `make` also runs this in each of its other environments."""

import torch

from tests.support import log_of, python, tiny_config


def test_train_resume_and_test(specimens, tmp_path):
    config = tiny_config(specimens, tmp_path / "run")
    config.train_dataloader.dataset.pipeline.insert(2, {"type": "mmcanon.RandomHomography", "degrees": (0, 20)})
    config.dump(tmp_path / "config.py")
    python("-m", "mmcanon", "train", tmp_path / "config.py")
    finished = torch.load(tmp_path / "run/epoch_2.pth", weights_only=True)["state_dict"]
    (tmp_path / "run/epoch_2.pth").unlink()
    (tmp_path / "run/last_checkpoint").write_text(str(tmp_path / "run/epoch_1.pth"))
    python("-m", "mmcanon", "train", tmp_path / "config.py", "--resume")
    assert "resumed epoch: 1" in log_of(tmp_path / "run")
    torch.testing.assert_close(torch.load(tmp_path / "run/epoch_2.pth", weights_only=True)["state_dict"], finished)
    assert (
        "accuracy/top1" in python("-m", "mmcanon", "test", tmp_path / "config.py", tmp_path / "run/epoch_2.pth").stdout
    )
