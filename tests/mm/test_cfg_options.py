"""An option either has an effect or is refused."""

import inspect

import mmengine.runner
import pytest
import torch
from mmengine.hooks import CheckpointHook

from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.mm.config import load_config
from mmcanon.mm.engine import BypassHook, ImageCacheHook, PreflightHook, build_runner
from mmcanon.mm.engine._standard_hooks import STANDARD_HOOKS
from tests.support import tiny_config


@pytest.mark.parametrize(
    ("options", "ending"),
    [
        ("optimizer.lr=0.5", "nothing reads optimizer; did you mean optim_wrapper.optimizer.lr?"),
        ("max_epochs=3", "did you mean train_cfg.max_epochs?"),
        ("batch_size=3", "did you mean train_dataloader.batch_size?"),
        ("epochs=3", "did you mean --epochs?"),
        ("data_root=photos", "did you mean --data-root?"),
        ("train_dataloder.batch_size=3", "did you mean train_dataloader.batch_size?"),
        ("loadfrom=a.pth", "did you mean load_from?"),
        ("a=1", "nothing reads a"),
        ("train_pipeline.1.size=64", "file is read; did you mean train_dataloader.dataset.pipeline.1.size?"),
        ("env_cfg.cudnn_benchmrk=True", "did you mean env_cfg.cudnn_benchmark?"),
        ("auto_scale_lr.enabled=True", "did you mean auto_scale_lr.enable?"),
        ("optim_wrapper.paramwise_cfg.norm_decay=0", "did you mean optim_wrapper.paramwise_cfg.norm_decay_mult?"),
        ("default_hooks.checkpoint.max_keep=1", "did you mean default_hooks.checkpoint.max_keep_ckpts?"),
        ("optim_wrapper.clip_grad.maxnorm=1", "did you mean optim_wrapper.clip_grad.max_norm?"),
        ("randomness.sed=1", "did you mean randomness.seed?"),
        ("default_hooks.imagecache=None", "did you mean default_hooks.image_cache?"),
        ("custom_hooks.interval=1", "did you mean custom_hooks.0.interval?"),
        ("custom_hooks.7.interval=1", "did you mean custom_hooks.0.interval?"),
        ("tta_pipeline.0.size=1", "the config has no list tta_pipeline"),
        ("model.data_preprocessor.to_rgb=True data_preprocessor.mean=0", "did you mean model.data_preprocessor.mean?"),
        ("val_dataloader.dataset.data_root=a --data-root b", "--data-root sets it to 'b'"),
        ("val_dataloader.dataset.pipeline.0.least_side=9", "sets it to 384"),
        ("work_dir=a --work-dir b", "sets it to 'b'"),
        ("load_from=a.pth --resume", "sets it to None"),
        ("launcher=pytorch", "sets it to 'none'"),
        ("model.head.topk=(1", "a bracket has no partner"),
        ("model.head.topk=1]", "a bracket has no partner"),
    ],
)
def test_an_option_without_effect_ends_in_one_line(options, ending, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "canon/folder_boot", "--cfg-options", *options.split()]) == 2
    line = capsys.readouterr().err.splitlines()[-1]
    assert line.startswith("mmcanon train: error: --cfg-options ")
    assert line.endswith(ending)
    assert not list(tmp_path.iterdir())


def test_new_keys_that_the_runner_or_a_constructor_reads_are_set():
    options = {"compile": True, "env_cfg.cudnn_benchmark": True, "optim_wrapper.clip_grad.max_norm": 1}
    options |= {"model.neck.type": "GeneralizedMeanPooling", "model.neck._delete_": True}
    options |= {f"default_hooks.{name}": None for name in STANDARD_HOOKS}
    config = load_config("canon/folder_boot", overrides=options)
    assert config.compile is config.env_cfg.cudnn_benchmark is True
    assert config.optim_wrapper.clip_grad == {"max_norm": 1}
    assert config.model.neck == {"type": "GeneralizedMeanPooling"}
    assert config.default_hooks.verdict is None


def test_every_option_of_the_checkpoint_hook_can_be_set():
    names = set(inspect.signature(CheckpointHook).parameters) - {"kwargs"}
    config = load_config("canon/folder_boot", overrides={f"default_hooks.checkpoint.{name}": 7 for name in names})
    assert {config.default_hooks.checkpoint[name] for name in names} == {7}


def test_a_config_with_code_of_its_own_may_have_keys_of_its_own(tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "custom_imports = dict(imports=['json'])\npatience = 3\ndepth = 18\nmodel = dict(depth=depth)\n"
    )
    assert load_config(file, overrides={"patience": 5}).patience == 5
    with pytest.raises(InputError, match=r"did you mean model\.depth"):
        load_config(file, overrides={"depth": 50})


def test_a_hook_takes_options_or_is_turned_off_by_its_name(specimens, tmp_path):
    off = {"default_hooks__bypass": None, "default_hooks__image_cache": None}
    hooks = build_runner(tiny_config(specimens, tmp_path, default_hooks__preflight__check_images=False, **off)).hooks
    assert [hook.check_images for hook in hooks if isinstance(hook, PreflightHook)] == [False]
    assert not any(isinstance(hook, BypassHook | ImageCacheHook) for hook in hooks)


def test_bootstrapping_brings_the_standard_hooks_to_mmengines_own_runner(specimens, tmp_path):
    config = tiny_config(specimens, tmp_path, train_cfg__max_epochs=1, model__head__num_classes=3)
    config.train_dataloader.collate_fn = config.val_dataloader.collate_fn = {"type": "default_collate"}
    runner = mmengine.runner.Runner.from_cfg(config)
    runner.train()
    assert [sum(isinstance(hook, kind) for hook in runner.hooks) for kind in STANDARD_HOOKS.values()] == [1] * 5
    assert torch.load(tmp_path / "epoch_1.pth", weights_only=True)["meta"]["training_data"]
