import errno
import json
import math
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.files import image_files
from mmcanon.ssl import MobiusDINOTransform, Pretraining, load_backbone, read_pretrained
from mmcanon.ssl._backbones import build_backbone
from mmcanon.ssl.training import initial_model
from mmcanon.ssl.training._methods import DINO, build_views
from mmcanon.ssl.training._pretrain import METHODS
from tests.ssl.support import checkpoint, history, pretrain, pretrain_arguments, refusal
from tests.support import python


def assert_same_weights(first, second):
    torch.testing.assert_close(checkpoint(first)["state_dict"], checkpoint(second)["state_dict"], rtol=0, atol=0)


@pytest.mark.parametrize(("method", "prob", "weights"), [("simclr", 0.8, 23_508_032), ("dino", 0.4, 21_665_664)])
def test_the_defaults_are_the_papers(method, prob, weights):
    settings = Pretraining(method=method, **METHODS[method].DEFAULTS)
    assert (settings.epochs, settings.batch_size, settings.size, settings.mobius_prob) == (100, 512, 224, prob)
    assert sum(parameter.numel() for parameter in build_backbone(settings).parameters()) == weights


@pytest.mark.parametrize("method", METHODS)
def test_a_resumed_run_equals_an_unbroken_one_whatever_the_workers(method, pretrained, specimens, tmp_path):
    pretrain(method, specimens, tmp_path, "--resume --stop-after 1")
    assert history(tmp_path, "epoch") == [1]
    places = ["--data", str(specimens), "--work-dir", str(tmp_path)]
    assert main(["pretrain", "--method", method, *places, "--resume", "--workers", "1", "--accelerator", "cpu"]) == 0
    assert history(tmp_path, "loss") == history(pretrained[method], "loss")
    assert_same_weights(tmp_path, pretrained[method])


def test_a_finished_run_stays_as_it_is_or_is_extended(pretrained, specimens, tmp_path):
    work_dir = shutil.copytree(pretrained["simclr"], tmp_path / "run")
    assert_same_weights(pretrain("simclr", specimens, work_dir, "--resume"), pretrained["simclr"])
    assert history(pretrain("simclr", specimens, work_dir, "--resume --epochs 4"), "epoch") == [1, 2, 3, 4]


def test_two_processes_gather_simclrs_negatives(specimens, tmp_path):
    """At a huge temperature all pairs look alike, so the loss is the logarithm of the number of other views."""
    pretrain("simclr", specimens, tmp_path, "--temperature 1e5 --stop-after 1")
    done = python("-m", "mmcanon", *pretrain_arguments("simclr", specimens, tmp_path, "--resume --devices 2"))
    assert "on 2 x cpu" in done.stdout
    assert done.stdout.count("Epoch 3/3") == 1
    assert history(tmp_path, "loss") == pytest.approx([math.log(2 * 8 - 1)] * 3, abs=1e-4)


RUN_EACH_COMMAND = """
import json, sys
from mmcanon.cli import main

for arguments in json.loads(sys.argv[1]):
    assert main(arguments) == 0
assert not {"mmcv", "mmengine", "mmpretrain"} & set(sys.modules)
"""


def test_dino_under_torchrun_learns_what_one_process_does_and_loads_no_mm_package(specimens, tmp_path):
    commands = []
    for targets in ("no-sinkhorn", "sinkhorn"):
        certain = f"--{targets} --backbone-options drop_path_rate=0"
        pretrain("dino", specimens, tmp_path / targets / "one", certain)
        two = pretrain("dino", specimens, tmp_path / targets / "two", f"{certain} --stop-after 1")
        commands.append(pretrain_arguments("dino", specimens, two, f"{certain} --resume"))
    (script := tmp_path / "commands.py").write_text(RUN_EACH_COMMAND)
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    assert python(*torchrun, script, json.dumps(commands)).stdout.count("on 2 x cpu") == 2
    for runs in (tmp_path / "no-sinkhorn", tmp_path / "sinkhorn"):
        assert history(runs / "two", "loss") == pytest.approx(history(runs / "one", "loss"), abs=1e-4)
    one, two = (checkpoint(tmp_path / "no-sinkhorn" / run)["state_dict"] for run in ("one", "two"))
    torch.testing.assert_close(one["criterion.center"], two["criterion.center"])


def test_dinos_defaults_are_the_references():
    settings = Pretraining(method="dino", **DINO.DEFAULTS)
    transform, _ = build_views(MobiusDINOTransform, settings, "global_crop_size")
    assert (len(transform.transforms), settings.temperature, settings.student_temperature) == (2 + 8, 0.04, 0.1)


def test_dino_clips_each_tensors_gradient_alone(pretrained):
    model = initial_model(read_pretrained(pretrained["dino"])[1])
    model.step, model.steps = 0, 1
    large, small = model.student_backbone.cls_token, model.student_backbone.norm.weight
    large.grad, small.grad = torch.full_like(large, 100), torch.full_like(small, 0.5)
    model.on_before_optimizer_step(model.configure_optimizers())
    assert large.grad.norm().item() == pytest.approx(3)
    assert (small.grad == 0.5).all()


def test_dinos_schedules(specimens, tmp_path, monkeypatch):
    seen, update_teacher = [], DINO.on_train_batch_end

    def watch(self, *arguments):
        before, student = self.backbone.cls_token.clone(), self.student_backbone.cls_token
        update_teacher(self, *arguments)
        decayed, spared = self.trainer.optimizers[0].param_groups
        assert spared["weight_decay"] == 0
        momentum = 1 - ((self.backbone.cls_token - before).norm() / (student - before).norm()).item()
        last_layer = self.student_head.last_layer.weight_v.sum().item()
        seen.append((decayed["lr"], decayed["weight_decay"], self.teacher_temperature, momentum, last_layer))

    monkeypatch.setattr(DINO, "on_train_batch_end", watch)
    pretrain("dino", specimens, tmp_path, "--epochs 10 --teacher-momentum 0.9 --temperature 0.07")
    lr, decay, temperature, momentum, last_layer = np.transpose(seen)
    assert lr[:3] == pytest.approx(np.array([0.5, 1, 1]) * 0.02 * 8 / 256)
    assert lr[-1] < lr[2] / 50
    assert decay[[0, -1]] == pytest.approx([0.04, 0.4])
    assert temperature[[0, 3, 6, -1]] == pytest.approx([0.04, 0.055, 0.07, 0.07])
    assert momentum[[0, 10, -1]] == pytest.approx([0.9, 0.95, 1], abs=1e-3)
    assert last_layer[0] == last_layer[1] != last_layer[2]


@pytest.mark.parametrize("method", METHODS)
def test_mixed_precision_stays_close(method, pretrained, specimens, tmp_path):
    (mixed,) = history(pretrain(method, specimens, tmp_path, "--precision bf16-mixed --stop-after 1"), "loss")
    full = history(pretrained[method], "loss")[0]
    assert mixed != full
    assert mixed == pytest.approx(full, rel=0.2)


@pytest.mark.parametrize(("precision", "is_slow"), [("bf16-mixed", True), ("32", False)])
def test_mixed_precision_without_bfloat16_is_said_to_be_slow(
    precision, is_slow, specimens, tmp_path, capsys, monkeypatch
):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX512_CORE")
    pretrain("simclr", specimens, tmp_path, f"--precision {precision} --stop-after 1")
    assert ("faster without --precision" in capsys.readouterr().err) == is_slow


def test_a_flat_folder_as_users_save_it_trains_like_a_clean_one(pretrained, specimens, tmp_path):
    (tmp_path / "flat").mkdir()
    for number, path in enumerate(image_files(specimens / "train")):
        exif = Image.Exif()
        exif[0x0112] = 6
        turned = Image.open(path).convert("RGBA").transpose(Image.Transpose.ROTATE_90)
        turned.save(tmp_path / f"flat/{number:02} Grünspanner.PNG", exif=exif)
    for stray in (".DS_Store", "._00.png", "notes.txt"):
        (tmp_path / "flat" / stray).write_text("no image")
    assert_same_weights(pretrain("simclr", tmp_path / "flat", tmp_path / "run"), pretrained["simclr"])


def test_the_mobius_options_reach_the_views(pretrained, specimens, tmp_path):
    options = ["--mobius-prob 0", "--mobius-padding-mode edge", "--mobius-magnitude 0.5", "--mobius-d 0.75"]
    runs = [pretrain("simclr", specimens, tmp_path / option, f"{option} --stop-after 1") for option in options]
    assert len({history(run, "loss")[0] for run in [*runs, pretrained["simclr"]]}) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--batch-size 512", "A batch of 512 is larger than the 21 images"),
        ("--batch-size 9 --devices 2", "must split evenly over 2 processes"),
        ("--epochs 0", "--epochs must be 1 or more"),
        ("--lr 0", "--lr must be above 0"),
        ("--workers -1", "--workers must be 0 or more"),
        ("--mobius-prob 80", "between 0 and 1"),
        ("--teacher-momentum 0.9", "belongs to --method dino"),
        ("--sinkhorn", "--sinkhorn belongs to --method dino"),
        ("--backbone resnet5", "no model named 'resnet5'"),
        ("--backbone-options depth=2", "depth"),
        ("--backbone-options pretrained=true", "cannot set pretrained"),
        ("--view-options jitter=1", "jitter"),
        ("--view-options normalize=None", "cannot set normalize"),
        ("--lr 1e38", "try a lower --lr"),
    ],
)
def test_a_wrong_option_is_named_and_nothing_is_saved(options, message, specimens, tmp_path, capsys):
    assert message in refusal(pretrain_arguments("simclr", specimens, tmp_path, options), capsys)
    assert not list(tmp_path.iterdir())


def test_a_missing_or_empty_folder_and_a_broken_image_are_named(specimens, tmp_path, capsys):
    arguments = pretrain_arguments("dino", tmp_path / "data", tmp_path / "run")
    assert "data is not a folder" in refusal(arguments, capsys)
    (tmp_path / "data").mkdir()
    assert "data holds no images" in refusal(arguments, capsys)
    shutil.copytree(specimens / "train", tmp_path / "data/all")
    (tmp_path / "data/cut.png").write_bytes(image_files(specimens)[0].read_bytes()[:500])
    assert "cut.png cannot be read" in refusal(arguments, capsys)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("simclr", "", "add --resume"),
        ("simclr", "--resume --batch-size 4", "has --batch-size 8, not 4"),
        ("simclr", "--resume --epochs 2", "has done 3 epochs"),
        ("dino", "--resume", "has --method simclr, not dino"),
    ],
)
def test_an_earlier_run_is_never_overwritten(method, options, message, pretrained, specimens, capsys):
    before = (pretrained["simclr"] / "last.ckpt").read_bytes()
    assert message in refusal(pretrain_arguments(method, specimens, pretrained["simclr"], options), capsys)
    assert (pretrained["simclr"] / "last.ckpt").read_bytes() == before


def test_a_failed_write_keeps_the_last_checkpoint(pretrained, specimens, tmp_path, monkeypatch, capsys):
    def fill_the_disk(content, file):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    work_dir = shutil.copytree(pretrained["simclr"], tmp_path / "run")
    monkeypatch.setattr(torch, "save", fill_the_disk)
    assert "No space" in refusal(pretrain_arguments("simclr", specimens, work_dir, "--resume --epochs 4"), capsys)
    assert_same_weights(work_dir, pretrained["simclr"])


def test_load_backbone_gives_dinos_teacher(pretrained):
    backbone, weights = load_backbone(pretrained["dino"]), checkpoint(pretrained["dino"])["state_dict"]
    assert not backbone.training
    assert backbone(torch.zeros(2, 3, 40, 32)).shape == (2, 12)
    assert torch.equal(backbone.pos_embed, weights["backbone.pos_embed"])
    assert not torch.equal(backbone.pos_embed, weights["student_backbone.pos_embed"])


def test_only_our_own_sound_checkpoints_load(pretrained, tmp_path):
    newer = checkpoint(pretrained["simclr"])
    newer["mmcanon"]["version"] = 3
    for content, message in [(newer, "version 3"), ({"state_dict": {}}, "not written by"), (shutil.which, "not safe")]:
        torch.save(content, tmp_path / "last.ckpt")
        with pytest.raises(InputError, match=message):
            load_backbone(tmp_path)
    for content in (b"", b"text", (pretrained["simclr"] / "last.ckpt").read_bytes()[:9000]):
        (tmp_path / "cut.ckpt").write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            load_backbone(tmp_path / "cut.ckpt")
