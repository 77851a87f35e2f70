"""`--preset` and `--init`."""

import shutil

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.ssl import load_backbone, read_pretrained
from mmcanon.ssl.training import initial_model
from tests.ssl.support import TINY, checkpoint, history, refusal
from tests.support import ROOT

PUBLISHED = ROOT / "tests/fixtures/0.2.0/backbone"
SHORT = "--hidden-dim 16 --output-dim 16 --batch-size 8 --epochs 2 --workers 0 --accelerator cpu"


@pytest.fixture
def arguments(specimens, tmp_path):
    def build(method, *options):
        places = ["--data", specimens, "--work-dir", tmp_path / "run"]
        return list(map(str, ["pretrain", "--method", method, "--preset", "small", *places, *SHORT.split(), *options]))

    return build


def moved(start, end):
    return max(
        (one - other).abs().max().item() for one, other in zip(start.parameters(), end.parameters(), strict=True)
    )


@pytest.mark.parametrize("method", TINY)
def test_options_override_the_preset_key_by_key_and_may_be_repeated_on_resuming(method, arguments, tmp_path):
    options = ["--backbone-options", "channels=4,4,4,8", "--view-options", "hf_prob=0", "--resume", "--stop-after", 1]
    assert main(arguments(method, *options)) == main(arguments(method, *options)) == 0
    backbone, settings = read_pretrained(tmp_path / "run")
    assert (backbone.num_features, len(backbone.layer4), settings.size) == (8, 1, 48)
    assert settings.view_options["hf_prob"] == 0
    assert len(settings.view_options) > 1
    assert history(tmp_path / "run", "epoch") == [1, 2]


def test_another_backbone_gets_none_of_the_presets_options(arguments, tmp_path):
    assert main(arguments("dino", *TINY["dino"].split())) == 0
    assert read_pretrained(tmp_path / "run")[1].backbone_options == {"embed_dim": 12, "depth": 2, "patch_size": 8}


def test_a_preset_cannot_be_laid_over_a_run_without_one(arguments, pretrained, tmp_path, capsys):
    shutil.copytree(pretrained["simclr"], tmp_path / "run")
    assert "has --preset None, not small" in refusal(arguments("simclr", "--resume"), capsys)


@pytest.mark.parametrize("source", TINY)
@pytest.mark.parametrize("method", TINY)
def test_a_run_starts_from_an_earlier_one_of_any_method_and_size(method, source, arguments, pretrained, tmp_path):
    assert main(arguments(method, "--init", pretrained[source], "--size", 40)) == 0
    trained, settings = read_pretrained(tmp_path / "run")
    earlier = load_backbone(pretrained[source])
    for backbone in initial_model(settings).backbones:
        torch.testing.assert_close(backbone.state_dict(), earlier.state_dict(), rtol=0, atol=0)
    assert moved(earlier, trained) > 0


def test_a_published_model_learns_slowly_and_is_not_needed_to_resume(arguments, tmp_path, monkeypatch):
    shutil.copytree(PUBLISHED, tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    options = ["--init", "model", "--size", 30, "--resume"]  # which is no multiple of the patch size
    assert main(arguments("dino", *options, "--stop-after", 1)) == 0
    settings = read_pretrained("run")[1]
    assert (settings.init, settings.backbone) == (str((tmp_path / "model").resolve()), "vit_tiny_patch16_224")
    start, name = initial_model(settings).backbone, "blocks.0.attn.qkv.weight"
    assert torch.equal(start.get_parameter(name), load_file(PUBLISHED / "model.safetensors")[name])
    shutil.rmtree("model")
    assert main(arguments("dino", *options)) == 0
    steps, adams_step = 4, settings.lr * 8 / 256
    assert 0 < moved(start, load_backbone("run")) < steps * adams_step / 25
    head, _, backbone, _ = checkpoint(tmp_path / "run")["optimizer_states"][0]["param_groups"]
    assert backbone["weight_decay"] == head["weight_decay"] > settings.weight_decay


def test_weights_that_cannot_be_used_are_named(arguments, pretrained, tmp_path, capsys):
    for options, message in [
        (["--init", "resnet5"], "resnet5 is not a timm model, a model's folder or a run"),
        (["--init", "vit_giant_patch14_224", "--backbone-options", "embed_dim=16", "depth=1"], "no pretrained weights"),
        (["--init", tmp_path], "must hold the config.json"),
        (["--init", PUBLISHED / "config.json"], "is no checkpoint"),
        (["--init", PUBLISHED, "--backbone", "resnet18"], "vit_tiny_patch16_224: leave out --backbone"),
        (["--init", pretrained["dino"], "--backbone-options", "depth=3"], "does not fit"),
    ]:
        assert message in refusal(arguments("dino", *options), capsys)
    assert not (tmp_path / "run/last.ckpt").exists()


@pytest.fixture
def from_timm(arguments, tmp_path):
    """Arguments that start from a timm model by name, without a download. More backbone options may follow them."""
    save_file(timm.create_model("test_resnet").state_dict(), file := tmp_path / "model.safetensors")
    options = ["--init", "test_resnet", "--backbone-options", f"pretrained_cfg_overlay={{'file': {str(file)!r}}}"]
    return lambda *more: arguments("simclr", "--epochs", 1, *options, *more)


def test_options_that_timms_weights_do_not_fit_are_refused(from_timm, capsys):
    assert "size mismatch for layer4.0" in refusal(from_timm("channels=32,48,48,64"), capsys)
    assert main(from_timm()) == 0
    assert "has no weights" not in capsys.readouterr().err


def test_layers_that_timms_weights_lack_are_named(from_timm, capsys):
    assert main(from_timm("layers=1,1,1,2")) == 0
    assert "has no weights for layer4.1.conv1.weight" in capsys.readouterr().err


def test_starting_weights_that_have_changed_are_not_probed_as_the_start(arguments, pretrained, tmp_path):
    source = shutil.copytree(pretrained["simclr"], tmp_path / "source")
    assert main(arguments("simclr", "--init", source, "--epochs", 1)) == 0
    shutil.copy(tmp_path / "run/last.ckpt", source)
    with pytest.raises(InputError, match="no longer holds the weights"):
        initial_model(read_pretrained(tmp_path / "run")[1])


def test_a_network_whose_first_shortcut_has_few_channels_trains(arguments, tmp_path):
    assert main(arguments("simclr", "--backbone-options", "channels=4,8,16,32")) == 0
    assert history(tmp_path / "run", "epoch") == [1, 2]
