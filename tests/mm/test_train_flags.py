"""What each plain flag does to a config. Runs with them are in tests/cli/test_train.py."""

import itertools
from pathlib import Path

import mmpretrain
import numpy as np
import pytest
import timm
import torch
from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.registry import PARAM_SCHEDULERS, init_default_scope
from safetensors.torch import save_file

from mmcanon.errors import InputError
from mmcanon.mm.config import TrainFlags, in_whole_steps, leaf_configs, load_config, training_size
from mmcanon.mm.config._loading import shipped_names
from mmcanon.mm.inference import build_model
from mmcanon.mm.models import TimmBackbone

STOCK = Path(mmpretrain.__file__).parent / ".mim/configs"
RESNET, VIT = "timm/test_resnet.r160_in1k", "timm/test_vit.r160_in1k"


def flagged(name, overrides=None, **flags):
    return load_config(STOCK / name if name.endswith(".py") else name, None, overrides, TrainFlags(**flags))


def learning_rates(config, epoch_length):
    """At each step, as a share of the optimizer's."""
    optimizer, epochs = torch.optim.SGD([torch.zeros(1)], 1.0), config.train_cfg.max_epochs
    listed, rates = in_whole_steps(config.get("param_scheduler", []), epoch_length), []
    defaults = {"optimizer": optimizer, "end": epochs * epoch_length}
    schedulers = [PARAM_SCHEDULERS.build(scheduler, default_args=defaults) for scheduler in listed]
    assert not any(scheduler.by_epoch for scheduler in schedulers)
    for _ in range(epochs * epoch_length):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        for scheduler in schedulers:
            scheduler.step()
    return np.array(rates)


def packed_shape(config, split):
    init_default_scope("mmpretrain")
    steps = Compose(next(leaf_configs(config[f"{split}_dataloader"].dataset)).pipeline)
    image = np.zeros((120, 150, 3), np.uint8)
    inputs = steps({"img": image, "img_shape": image.shape[:2], "gt_points": np.zeros((0, 2))})["inputs"]
    return tuple((inputs[0] if isinstance(inputs, list) else inputs).shape[1:])


@pytest.mark.parametrize("name", shipped_names())
def test_every_shipped_config_takes_every_flag(name):
    config = flagged(name, epochs=2, size=48, batch_size=4, backbone=RESNET, amp=True)
    assert (config.train_cfg.max_epochs, config.train_dataloader.batch_size) == (2, 4)
    assert packed_shape(config, "train") in ((48, 48), (48, 24))
    assert config.model.backbone.model_name == "test_resnet.r160_in1k"
    rates = learning_rates(config, 10)
    assert rates.max() > 0.5
    assert "param_scheduler" not in config or rates[-1] < 0.2


@pytest.mark.parametrize(
    "name",
    ["canon/folder_boot", "mobius/resnet50_in1k", "resnet/resnet18_8xb32_in1k.py", "deit/deit-tiny_4xb256_in1k.py"],
)
def test_a_schedule_keeps_its_shape_at_any_length(name):
    short, long = (learning_rates(flagged(name, epochs=epochs), 600 // epochs) for epochs in (1, 200))
    assert np.abs(short - long).mean() < 0.003
    assert short[-1] < 0.02


def test_milestones_within_an_epoch_are_reached_and_a_warm_up_of_one_step_is_left_out():
    assert learning_rates(flagged("mobius/resnet50_in1k", epochs=1), 7) == pytest.approx(
        [1, 1, 0.1, 0.1, 0.01, 0.01, 0.001]
    )
    assert learning_rates(flagged("canon/folder_boot", epochs=1), 10)[0] == 1


def test_hooks_follow_the_length():
    config = flagged("canon/folder_boot", epochs=7)
    assert config.train_cfg.val_interval == 1
    assert flagged("canon/folder_boot", epochs=140).custom_hooks[0].schedule == [{"from_epoch": 81, "interval": 1}]
    config = load_config("canon/folder_boot")
    config.custom_hooks[0].update(interval=4, schedule=[{"from_epoch": 5, "interval": 2}])
    TrainFlags(epochs=7).apply(config)
    assert (config.custom_hooks[0].interval, config.custom_hooks[0].schedule) == (2, [{"from_epoch": 3, "interval": 1}])
    assert flagged("crowd/p2pnet_vgg16_shtech_a", epochs=3).default_hooks.checkpoint.interval == 1
    assert flagged("crowd/p2pnet_resnet18_folder", epochs=4).param_scheduler[0].end == 10
    switches = flagged("mobileone/mobileone-s1_8xb32_in1k.py", epochs=30).custom_hooks[0].schedule
    assert [switch.action_epoch for switch in switches] == [5, 12]


@pytest.mark.parametrize("config", ["crowd/p2pnet_resnet18_folder", "reid/resnet18_market1501_fast"])
@pytest.mark.parametrize("epochs", [3, 20, 41])
def test_a_run_that_is_validated_only_at_its_end_stays_so(config, epochs):
    assert flagged(config, epochs=epochs).train_cfg.val_interval == epochs


def test_another_backbone_keeps_the_counters_batch_norm_frozen():
    backbone = build_model(flagged("crowd/p2pnet_resnet18_folder", backbone=RESNET)).train().backbone
    assert backbone.training
    assert {layer.training for layer in backbone.modules() if isinstance(layer, torch.nn.BatchNorm2d)} == {False}


def test_other_long_runs_are_validated_as_often_as_before():
    assert flagged("canon/folder_boot", epochs=70).train_cfg.val_interval == 2


def test_the_learning_rate_follows_the_batch_size():
    assert flagged("mobius/resnet50_in1k", batch_size=8).optim_wrapper.optimizer.lr == pytest.approx(0.1 / 4)
    config = flagged("canon/folder_boot", batch_size=8)
    assert config.optim_wrapper.optimizer.lr == pytest.approx(1.5e-3 / 2)
    assert (config.val_dataloader.batch_size, config.auto_scale_lr.base_batch_size) == (8, 8)
    crowd = flagged("crowd/p2pnet_resnet18_folder", batch_size=8)
    assert (crowd.val_dataloader.batch_size, crowd.param_scheduler[0].end) == (1, 10)


def test_other_lengths_keep_their_proportion_to_the_size():
    photos = flagged("canon/folder_photos_finetune", size=80)
    assert (packed_shape(photos, "val"), photos.model.classifier_size) == ((144, 144), 80)
    assert photos.train_dataloader.dataset.pipeline[0].least_side == 240
    stock = flagged("swin_transformer/swin-tiny_16xb64_in1k.py", size=112)
    assert (stock.test_dataloader.dataset.pipeline[1].scale, stock.model.backbone.img_size) == (128, 112)
    assert packed_shape(stock, "test") == (112, 112)
    assert packed_shape(flagged("reid/resnet18_market1501_fast", size=64), "test") == (64, 32)
    assert flagged("reid/vit_l14_deepsportradar", size=112).model.backbone.image_size == 112
    assert training_size(flagged("swav/swav_resnet50_8xb32-mcrop-coslr-200e_in1k-224px-96px.py", size=112)) == 112


@pytest.mark.parametrize(
    ("name", "backbone"),
    [
        *itertools.product(
            ["canon/folder_photos", "ssl/simclr_resnet50_in1k_mpd", "reid/vit_l14_deepsportradar"], [RESNET, VIT]
        ),
        ("crowd/p2pnet_vgg16_lists", RESNET),
        ("mobius/resnet50_voc360", VIT),
        ("vision_transformer/vit-base-p16_64xb64_in1k.py", RESNET),
    ],
)
def test_a_new_backbone_fits_the_rest_of_the_model(name, backbone):
    config = flagged(name, size=64, backbone=backbone)
    if "canonicalizer" in config.model:
        config.model.head.num_classes, config.model.canonicalizer.scorer = 3, {"type": "mmcanon.PolarScorer"}
    init_default_scope("mmpretrain")
    model, images = build_model(config).eval(), torch.rand(2, 3, 64, 64)
    assert (model.neck(model.backbone(images)) if "simclr" in name else model(images))[0].isfinite().all()
    wanted, steps = timm.get_pretrained_cfg(backbone.removeprefix("timm/")), model.data_preprocessor
    seen = []
    model.backbone.timm_model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model.backbone((255 * images - steps.mean) / steps.std)
    mean, std = (torch.tensor(part)[:, None, None] for part in (wanted.mean, wanted.std))
    torch.testing.assert_close(seen[0], (images - mean) / std, atol=1e-4, rtol=0)


def test_a_new_backbone_keeps_the_stripes_and_the_last_stride_of_re_identification():
    config = flagged("reid/resnet18_market1501_fast", {"model.head.num_classes": 3}, backbone="resnet10t.c3_in1k")
    init_default_scope("mmpretrain")
    assert build_model(config).embed(torch.rand(2, 3, 128, 64)).shape == (2, 4 * 512)
    config.model.backbone.model_name = "resnet18"
    model, images = build_model(config), torch.rand(2, 3, 128, 64)
    model.embed(images)
    assert model.backbone(images)[0].shape == (2, 512, 8, 4)


def test_a_pretrained_scorer_keeps_its_normalisation_and_a_transformer_learns_slowly():
    config, before = flagged("canon/folder_photos", backbone=VIT), load_config("canon/folder_photos_finetune")
    assert config.data_preprocessor == before.data_preprocessor
    assert config.optim_wrapper.paramwise_cfg.custom_keys.backbone.lr_mult * 1.5e-3 == pytest.approx(1e-4)
    assert flagged("canon/folder_photos", backbone=RESNET).optim_wrapper == before.optim_wrapper


@pytest.mark.parametrize("strides", [None, (8, 16)])
def test_the_timm_backbone_loads_its_weights_late_and_freezes_its_first_stages(tmp_path, strides):
    trained = timm.create_model("test_resnet").state_dict()
    save_file(trained, tmp_path / "model.safetensors")
    backbone = TimmBackbone("test_resnet.r160_in1k", str(tmp_path / "model.safetensors"), 1, strides)
    assert not torch.equal(backbone.timm_model.layer2[0].conv1.weight, trained["layer2.0.conv1.weight"])
    backbone.init_weights()
    backbone.train()(torch.rand(2, 3, 32, 32))
    changed = {
        key.split(".")[0] for key, now in backbone.timm_model.state_dict().items() if (now != trained[key]).any()
    }
    learning = {name.split(".")[0] for name, weights in backbone.timm_model.named_parameters() if weights.requires_grad}
    assert changed == learning == {"layer2", "layer3", *([] if strides else ["layer4"])}


def test_options_have_the_last_word_and_a_saved_config_is_not_changed_twice(tmp_path):
    flags = TrainFlags(epochs=7, size=64, batch_size=8, backbone=RESNET)
    config = load_config("canon/folder_boot", None, {"optim_wrapper.optimizer.lr": 0.5}, flags)
    assert config.optim_wrapper.optimizer.lr == 0.5
    config.model.backbone.frozen_stages = 3
    config.dump(tmp_path / "saved.py")
    assert load_config(tmp_path / "saved.py", flags=flags).to_dict() == Config.fromfile(tmp_path / "saved.py").to_dict()


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("canon/folder_boot", {"epochs": 0}, "--epochs must be 1 or more"),
        ("canon/folder_boot", {"batch_size": -1}, "--batch-size must be 1 or more"),
        ("canon/folder_boot", {"size": 3}, "16 pixels or more"),
        ("canon/folder_boot", {"backbone": "timm/resnet18.a1_in1"}, "did you mean timm/resnet18.a1_in1k"),
        ("canon/folder_boot", {"backbone": "hf-hub:someone/model"}, "not one of timm's pretrained models"),
        ("crowd/p2pnet_resnet18_folder", {"backbone": VIT}, "choose a convolutional network"),
        ("resnet/resnet18_8xb16_cifar10.py", {"size": 64}, "no step of its val pipeline sets a size"),
        ("mae/mae_vit-base-p16_8xb512-amp-coslr-300e_in1k.py", {"size": 64}, "one number of patches"),
        ("mae/mae_vit-base-p16_8xb512-amp-coslr-300e_in1k.py", {"backbone": VIT}, "cannot fit the MAEPretrainDecoder"),
        ("simmim/simmim_swin-base-w6_8xb256-amp-coslr-100e_in1k-192px.py", {"size": 64}, "step SimMIMMaskGenerator"),
        ("vgg/vgg11_8xb32_in1k.py", {"backbone": RESNET}, "cannot fit the ClsHead"),
        ("_base_/models/resnet18.py", {"epochs": 1}, "has no train_cfg"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused(name, flags, cause):
    with pytest.raises(InputError, match=cause):
        flagged(name, **flags)


def test_epochs_are_refused_where_steps_are_counted():
    config = load_config("canon/folder_boot")
    config.train_cfg = {"by_epoch": False, "max_iters": 100}
    with pytest.raises(InputError, match="max_iters"):
        TrainFlags(epochs=1).apply(config)
