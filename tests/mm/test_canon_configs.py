import re
import shutil
from pathlib import Path

import mmpretrain
import numpy as np
import pytest
import torch
from mmengine.dataset import Compose
from mmengine.registry import HOOKS, MODELS, init_default_scope
from PIL import Image

from mmcanon.canon import PoseTable, SteerableResNet
from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.mm.config import load_config
from mmcanon.mm.config._loading import shipped_names
from mmcanon.mm.engine import BootstrapHook
from mmcanon.mm.transforms import advice_on
from tests.support import ROOT, bootstrap_hook, log_of, python, train

MMPRETRAIN_TOOLS = Path(mmpretrain.__file__).parent / ".mim" / "tools"
TINY_SWIN = {"embed_dims": 8, "depths": [1, 1, 1, 1], "num_heads": [1, 1, 1, 1]}  # its features are 64 wide


@pytest.mark.parametrize("name", [name for name in shipped_names() if name.startswith("canon/")])
def test_every_config_builds_and_heeds_our_own_advice(name, backbone):
    if "escnn" in name:
        pytest.importorskip("escnn")  # tests/with_escnn builds it
    config = load_config(name)
    init_default_scope(config.default_scope)
    config.model.head.num_classes = config.model.head.num_classes or 3
    if config.model.backbone.type == "SwinTransformer":
        config.model.backbone.arch = TINY_SWIN
    if config.model.backbone.type == "mmcanon.ScorerBackbone":
        config.model.canonicalizer.scorer.backbone = str(backbone)
    model = MODELS.build(config.model)
    assert hasattr(model, "canonicalizer") != name.endswith(("vanilla", "augmented"))
    hooks = [HOOKS.build(hook) for hook in config.get("custom_hooks", [])]
    assert any(isinstance(hook, BootstrapHook) for hook in hooks) != name.endswith(("vanilla", "augmented", "prior"))
    steps = Compose(config.train_dataloader.dataset.pipeline).transforms
    if re.search("features|photos|dinov2", name):  # no prior, so the jitter fights nothing
        assert model.canonicalizer.prior_weight == 0
        assert config.test_dataloader.dataset.pipeline[1].size > model.classifier_size == steps[1].size
    else:
        assert bool(advice_on(steps)) == name.endswith("augmented")


def train_and_resume_the_papers_recipe(config, tmp_path):
    """Returns the last checkpoint."""
    data, work_dir = tmp_path / "nabirds", tmp_path / "run"
    (data / "images").mkdir(parents=True)
    for number in range(3):
        pixels = np.random.default_rng(number).integers(0, 256, (12, 16, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((400, 300)).save(data / f"images/{number}.jpg")
    (data / "images.txt").write_text("a 0.jpg\nb 1.jpg\nc 2.jpg\n")
    (data / "image_class_labels.txt").write_text("a 295\nb 1010\nc 295\n")
    (data / "train_test_split.txt").write_text("a 1\nb 1\nc 0\n")
    (data / "classes.txt").write_text("295 Common Eider\n1010 Dark-eyed Junco\n")

    command = ["train", str(config), "--data-root", str(data), "--work-dir", str(work_dir), "--cfg-options"]
    command += ["model.backbone.init_cfg=None", "custom_hooks.0.interval=1"]
    command += ["train_dataloader.num_workers=0", "val_dataloader.num_workers=0"]
    try:
        assert main([*command, "train_cfg.max_epochs=1"]) == 0
        assert main([*command, "train_cfg.max_epochs=2", "--resume"]) == 0
        checkpoint = torch.load(work_dir / "epoch_2.pth", weights_only=True, map_location="cpu")
        assert PoseTable.from_state_dict(checkpoint["pose_table"]).keys() == ["0:0.jpg", "0:1.jpg"]
        log = log_of(work_dir)
        assert log.count("Bootstrap after epoch") == log.count("Epoch(val)") == 2
        assert "resumed epoch: 1" in log
    finally:
        shutil.rmtree(work_dir)  # gigabytes, at full size
    return checkpoint


def test_the_papers_recipe_trains_bootstraps_validates_and_resumes(tmp_path):
    """With narrow networks. tests/on_device trains the full ones."""
    narrow = {"model.head.in_channels": 64, "model.canonicalizer.scorer.width": 2}
    config = load_config("canon/swin_b_nabirds_boot", overrides=narrow)
    config.model.backbone.arch = TINY_SWIN
    config.dump(tmp_path / "narrow.py")
    train_and_resume_the_papers_recipe(tmp_path / "narrow.py", tmp_path)


def test_the_papers_recipe_has_the_papers_parts_and_size():
    recipe = load_config("canon/swin_b_nabirds_boot")
    assert recipe.custom_hooks == [{"type": "mmcanon.BootstrapHook", "interval": 5, "fraction": 0.01}]
    assert recipe.model.canonicalizer.scorer == {"type": f"mmcanon.{SteerableResNet.__name__}"}
    init_default_scope(recipe.default_scope)
    model = MODELS.build(recipe.model)
    assert sum(map(torch.numel, model.state_dict().values())) > 94e6
    assert model.backbone.num_features[-1] == model.head.in_channels


def test_the_folder_config_runs_under_mmpretrains_own_scripts(specimens, tmp_path):
    """Flat class folders: the config must find the classes and hold out a validation split by itself."""
    options = [f"{part}_dataloader.dataset.data_root={specimens / 'train'}" for part in ("train", "val", "test")]
    options += [
        "model.backbone.init_cfg=None",
        "model.backbone.stem_channels=4",
        "model.backbone.base_channels=4",
        "model.head.in_channels=32",
        "train_cfg.max_epochs=2",
        "custom_hooks.0.interval=2",
        "--work-dir",
        tmp_path,
    ]
    config = ROOT / "configs/canon/folder_boot.py"
    python(MMPRETRAIN_TOOLS / "train.py", config, "--cfg-options", *options)
    checkpoint = torch.load(tmp_path / "epoch_2.pth", weights_only=True)
    assert checkpoint["state_dict"]["head.fc.weight"].shape == (3, 32)
    assert len(checkpoint["pose_table"]["angle"]) == 18
    tested = python(MMPRETRAIN_TOOLS / "test.py", config, tmp_path / "epoch_2.pth", "--cfg-options", *options)
    assert re.search(r"Epoch\(test\).*accuracy/top1", tested.stdout)


def documented_config(title, tmp_path):
    """The code block in the manual that starts with this file name."""
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/canonicalization.md").read_text(encoding="utf-8"), re.DOTALL
    )
    (tmp_path / title).write_text(next(block for block in blocks if block.startswith(f"# {title}")))
    return tmp_path / title


@pytest.mark.parametrize("title", ["resnet50_canon.py", "swin_tiny_canon.py"])
def test_stock_configs_convert_as_the_manual_shows(specimens, tmp_path, title):
    data = shutil.copytree(specimens, tmp_path / "imagenet")
    (data / "meta").mkdir()
    for split in ("train", "val"):
        (data / f"meta/{split}.txt").write_text("species_00/000.png 0\nspecies_01/001.png 999\n")
    small = {"train_dataloader.num_workers": 0, "val_dataloader.num_workers": 0, "train_cfg.max_epochs": 1}
    small |= {"custom_hooks.0.interval": 1, "default_hooks.checkpoint.save_optimizer": False, "param_scheduler": None}
    config = load_config(documented_config(title, tmp_path), str(data), {**small, "work_dir": str(tmp_path)})
    config.model.backbone.update({"arch": TINY_SWIN} if "swin" in title else {"stem_channels": 2, "base_channels": 2})
    config.model.head.in_channels = 64
    runner = train(config)
    assert len(bootstrap_hook(runner).table) == 2
    assert "Bootstrap after epoch 1" in log_of(tmp_path)
    assert "bypassed/accuracy/top1" in log_of(tmp_path)
    assert "pipeline, " not in log_of(tmp_path)


def test_the_manuals_conversion_keeps_the_stock_hooks(tmp_path):
    file = documented_config("resnet50_canon.py", tmp_path)
    file.write_text(file.read_text().replace("resnet/resnet50_8xb32_in1k", "convnext/convnext-tiny_32xb128_in1k"))
    assert [hook.type for hook in load_config(file).custom_hooks] == ["mmcanon.BootstrapHook", "EMAHook"]


def test_the_stock_swin_recipe_is_told_what_to_change():
    stock = load_config(MMPRETRAIN_TOOLS.parent / "configs/swin_transformer/swin-tiny_16xb64_in1k.py")
    init_default_scope("mmpretrain")
    advice = advice_on(Compose(stock.train_dataloader.dataset.pipeline).transforms)
    assert [line.split()[0] for line in advice[:2]] == ["RandomResizedCrop", "RandAugment"]
    with pytest.raises(InputError, match="Mixup"):
        MODELS.build(
            {
                **stock.model,
                "type": "mmcanon.CanonClassifier",
                "canonicalizer": {"type": "mmcanon.CanonicalizerNeck", "scorer": {"type": "mmcanon.PolarScorer"}},
            }
        )
