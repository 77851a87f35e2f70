import os
import subprocess
import sys
from pathlib import Path

import mmpretrain
import numpy as np
import pytest
from mmengine.dataset import Compose
from mmengine.registry import init_default_scope
from PIL import Image

import mmcanon
from mmcanon.evaluation import write_specimens
from mmcanon.mm.config import load_config

ONE_LINE_ADDED = """
_base_ = ["mmpretrain::resnet/resnet18_8xb32_in1k.py"]
_base_.train_dataloader.dataset.pipeline.insert(1, dict(type="mmcanon.RandomMobius"))
"""


@pytest.mark.parametrize(
    ("name", "has_black"),
    [
        ("resnet50_in1k", False),
        ("resnet50_in1k_mpd", True),
        ("resnet50_in1k_mpd_ib", False),
        ("resnet18_eumoths", False),
        ("resnet18_eumoths_mpd", True),
    ],
)
def test_only_plain_mpd_brings_black_into_training_and_none_into_testing(name, has_black, tmp_path):
    Image.new("RGB", (80, 60), "white").save(tmp_path / "white.png")
    config = load_config(f"mobius/{name}")
    init_default_scope(config.default_scope)
    np.random.seed(0)

    def darkest(loader):
        pipeline = Compose(loader.dataset.pipeline)
        return min(pipeline({"img_path": tmp_path / "white.png"})["inputs"].min() for _ in range(20))

    assert darkest(config.train_dataloader) == (0 if has_black else 255)
    assert darkest(config.test_dataloader) == 255
    assert ("Mobius" in str(config.train_dataloader)) == ("mpd" in name)


def test_one_added_line_trains_under_mmpretrains_own_script(tmp_path):
    write_specimens(tmp_path / "data/imagenet/train", per_class=2, turned_share=0, seed=0, classes=2)
    (tmp_path / "config.py").write_text(ONE_LINE_ADDED)
    script = Path(mmpretrain.__file__).parent / ".mim/tools/train.py"
    options = ["train_cfg.max_epochs=1", "train_dataloader.num_workers=1", "train_dataloader.dataset.classes=[a,b]"]
    options += [f"work_dir={tmp_path}", f"train_dataloader.dataset.data_root={tmp_path}/data/imagenet"]
    options += ["model.backbone.stem_channels=4", "model.backbone.base_channels=4", "model.head.in_channels=32"]
    command = [sys.executable, script, tmp_path / "config.py", "--no-validate", "--cfg-options", *options]
    environment = {**os.environ, "PYTHONPATH": str(Path(mmcanon.__file__).parents[1])}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    assert "mmcanon.RandomMobius" in run.stdout
    assert (tmp_path / "epoch_1.pth").exists()
