"""From Lightly to MMPretrain, and SimCLR inside MMPretrain."""

import numpy as np
import pytest
import timm
import torch
from mmengine.dataset import Compose
from mmengine.registry import init_default_scope
from mmpretrain.models import build_backbone
from PIL import Image

from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.mm.config import load_config
from mmcanon.mm.export import backbone_checkpoint
from mmcanon.ssl import load_backbone
from tests.ssl.support import refusal
from tests.support import log_of, train

NARROW = {"model.backbone.depth": 18, "model.backbone.base_channels": 4}


def finetune(weights, data, work_dir, **overrides):
    """One epoch that changes no weight."""
    options = {
        **NARROW,
        "work_dir": str(work_dir),
        "model.backbone.init_cfg.checkpoint": str(weights),
        "model.head.in_channels": 32,
        "train_dataloader.num_workers": 0,
        "train_dataloader.dataset.pipeline.1.scale": 32,
        "val_dataloader.num_workers": 0,
        "optim_wrapper.optimizer.lr": 0,
        "train_cfg.max_epochs": 1,
        **{f"model.backbone.{name}": value for name, value in overrides.items()},
    }
    return train(load_config("ssl/resnet50_folder_finetune", str(data), options))


@pytest.mark.parametrize(("method", "kind"), [("simclr", "ResNet"), ("dino", "VisionTransformer")])
def test_the_exported_backbone_gives_the_same_features_in_mmpretrain(method, kind, pretrained, tmp_path, capsys):
    out = tmp_path / "backbone.pth"
    assert main(["export", "backbone", str(pretrained[method]), "--out", str(out)]) == 0
    config = torch.load(out, weights_only=True)["meta"]["backbone"]
    assert config["type"] == kind
    assert repr(kind) in capsys.readouterr().out
    backbone = build_backbone(
        {**config, "init_cfg": {"type": "Pretrained", "checkpoint": str(out), "prefix": "backbone"}}
    )
    backbone.init_weights()
    backbone.eval()
    images = torch.randn(3, 3, 24, 24)
    torch.testing.assert_close(backbone(images)[-1].flatten(1), load_backbone(pretrained[method])(images))


@pytest.mark.parametrize(
    ("name", "config"), [("resnet50", "resnet50_in1k_finetune"), ("vit_small_patch16_224", "vit_small_in1k_finetune")]
)
def test_the_default_backbones_fit_the_shipped_configs_key_for_key(name, config):
    model, config = timm.create_model(name, num_classes=0).eval(), load_config(f"ssl/{config}")
    weights = backbone_checkpoint(model, name, {}, 224)["state_dict"]
    backbone = build_backbone(config.model.backbone)
    assert len(weights) == len(model.state_dict())
    backbone.load_state_dict({key.removeprefix("backbone."): tensor for key, tensor in weights.items()})
    assert config.model.head.in_channels == model.num_features
    assert config.train_dataloader.dataset.pipeline[1].prob == 0.8


def test_a_resnet_with_the_same_keys_but_other_features_gets_the_timm_wrapper():
    options = {"channels": (4, 8, 16, 32), "act_layer": "gelu"}
    model = timm.create_model("resnet18", num_classes=0, **options).eval()
    exported = backbone_checkpoint(model, "resnet18", options, 32)
    assert exported["meta"]["backbone"] == {"type": "TIMMBackbone", "model_name": "resnet18", **options}
    assert list(exported["state_dict"]) == [f"backbone.timm_model.{key}" for key in model.state_dict()]


def test_export_keeps_off_its_source(pretrained, capsys):
    source = pretrained["simclr"] / "last.ckpt"
    assert "the checkpoint itself" in refusal(["export", "backbone", source, "--out", source], capsys)


def test_fine_tuning_starts_from_every_pretrained_weight(pretrained, specimens, tmp_path):
    assert main(["export", "backbone", str(pretrained["simclr"]), "--out", str(tmp_path / "backbone.pth")]) == 0
    backbone = finetune(tmp_path / "backbone.pth", specimens, tmp_path).model.backbone.cpu()
    expected = dict(load_backbone(pretrained["simclr"]).named_parameters())
    torch.testing.assert_close(dict(backbone.named_parameters()), expected, rtol=0, atol=0)
    assert "fills all 126 keys of the backbone, and has 0 outside it" in log_of(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"depth": 34}, "it lacks"),
        ({"base_channels": 8}, "size mismatch"),
        ({"num_stages": 3, "strides": (1, 2, 2), "dilations": (1, 1, 1), "out_indices": (2,)}, "would go unused"),
    ],
)
def test_a_backbone_that_does_not_fit_stops_fine_tuning(change, message, pretrained, specimens, tmp_path):
    with pytest.raises(InputError, match=message):
        finetune(pretrained["simclr"] / "last.ckpt", specimens, tmp_path, **change)


def test_native_simclr_trains_and_its_checkpoint_fine_tunes(specimens, tmp_path):
    options = {
        **NARROW,
        "work_dir": str(tmp_path / "simclr"),
        "model.neck.in_channels": 32,
        "model.neck.hid_channels": 16,
        "train_dataloader.batch_size": 8,
        "train_dataloader.num_workers": 0,
        "train_cfg.max_epochs": 1,
    }
    config = load_config("ssl/simclr_resnet50_in1k_mpd", str(specimens / "train"), options)
    config.train_dataloader.dataset.pipeline[1].transforms[0][0].scale = 32
    assert np.isfinite(train(config).message_hub.get_scalar("train/loss").current())
    finetune(tmp_path / "simclr/epoch_1.pth", specimens, tmp_path / "tuned")
    assert "fills all 126 keys" in log_of(tmp_path / "tuned")


def test_native_simclr_distorts_each_view_on_its_own(tmp_path):
    Image.new("RGB", (80, 60), "white").save(tmp_path / "white.png")
    config = load_config("ssl/simclr_resnet50_in1k_mpd")
    config.train_dataloader.dataset.pipeline[1].transforms[0][0].update(scale=32, crop_ratio_range=(0.9, 1))
    init_default_scope(config.default_scope)
    pipeline = Compose(config.train_dataloader.dataset.pipeline)
    np.random.seed(0)
    pairs = (pipeline({"img_path": tmp_path / "white.png"})["inputs"] for _ in range(80))
    distorted = np.array([[view.float().std() > 2 for view in pair] for pair in pairs])
    assert distorted.mean() == pytest.approx(0.8, abs=0.1)
    assert (distorted[:, 0] != distorted[:, 1]).mean() == pytest.approx(0.32, abs=0.15)
